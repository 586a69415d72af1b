#include "base/map.h"

#include "base/memory.h"

enum { FIRST_CAPACITY = 16 };

// Successive keys tend to be used together, so groups of 8 hash to neighbouring slots.
static size_t home_of(const struct map *map, uint64_t key)
{
    enum { NEIGHBOURS = 8 };
    size_t spread = (key / NEIGHBOURS * 0x9e3779b97f4a7c15U) >> (__builtin_clzl(map->capacity) + 1);
    return spread ^ key % NEIGHBOURS;
}

static struct map_slot *slot_for(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static NOINLINE void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    map->slots = allocate_zeroed(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *slot_for(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? slot_for(map, key)->value : NULL;
}

void *map_put(struct map *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct map_slot *slot = slot_for(map, key);
    void *old = slot->value;
    map->count += !old;
    *slot = (struct map_slot){key, value};
    return old;
}

void *map_remove(struct map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct map_slot *slot = slot_for(map, key);
    void *value = slot->value;
    if (!value)
        return NULL;
    // Later entries of the same run move into the gap, so that searches need no tombstones.
    size_t mask = map->capacity - 1, gap = (size_t)(slot - map->slots);
    for (size_t at = (gap + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].value = NULL;
    map->count--;
    return value;
}

void map_clear(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
