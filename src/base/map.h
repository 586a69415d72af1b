// A hash table from 64-bit keys to pointers. A zeroed map is empty.
#pragma once

#include "base/compiler.h"

struct map {
    struct map_slot {
        uint64_t key;
        void *value; // NULL in a free slot
    } * slots;
    size_t capacity, count;
};

// Spreads `value` into `seed`. Every bit of the result depends on every bit of both.
static inline uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    uint64_t mixed = (seed ^ seed >> 29) * 0xd6e8feb86659fd93U + value + 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

static inline uint64_t hash_text(uint64_t seed, const char *text)
{
    while (*text)
        seed = hash_mix(seed, (unsigned char)*text++);
    return seed;
}

void *map_get(const struct map *map, uint64_t key);

// Returns the value that it replaces, if any. `value` is not NULL.
void *map_put(struct map *map, uint64_t key, void *value);

// Returns what was there.
void *map_remove(struct map *map, uint64_t key);

void map_clear(struct map *map);
