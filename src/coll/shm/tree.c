#include "coll/shm/tree.h"

#include "base/map.h"
#include "base/memory.h"

static uint64_t domain_of(place place, int level)
{
    return (uint64_t)place >> level * PLACE_LEVEL_BITS;
}

// Keeps the first rank of each domain.
static int keep_leaders(int *ranks, int count, const place *places, int level)
{
    struct map seen = {0};
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!map_put(&seen, domain_of(places[ranks[i]], level), ranks))
            ranks[kept++] = ranks[i];
    map_clear(&seen);
    return kept;
}

int shm_tree_children(const place *places, int size, int radix, int rank, int *children)
{
    int *leaders = allocate(2 * (size_t)size * sizeof *leaders), *members = leaders + size;
    int leader_count = size, child_count = 0, own = 0;
    for (int i = 0; i < size; i++)
        leaders[i] = i;
    for (int level = 0; level <= PLACE_LEVELS && own == 0; level++) {
        int count = 0;
        for (int i = 0; i < leader_count; i++) {
            own = leaders[i] == rank ? count : own;
            if (domain_of(places[leaders[i]], level) == domain_of(places[rank], level))
                members[count++] = leaders[i];
        }
        for (int64_t stride = 1; stride < count && own % (stride * radix) == 0; stride *= radix)
            for (int64_t at = own + stride; at < smaller(own + stride * radix, count); at += stride)
                children[child_count++] = members[at];
        leader_count = keep_leaders(leaders, leader_count, places, level);
    }
    free(leaders);
    return child_count;
}
