// The tree of short reductions on hosts of 128 ranks, in blocks and dealt round the packages.
#include "coll/shm/tree.h"

#include <assert.h>

enum { RANKS = 128, RADIX = 8 };

struct census {
    int visits[RANKS];
    int crossings[PLACE_LEVELS]; // edges between caches, NUMA nodes and packages
};

// Returns the depth.
static int walk(const place *places, int rank, struct census *census)
{
    int children[RANKS], depth = 0;
    int count = shm_tree_children(places, RANKS, RADIX, rank, children);
    assert(census->visits[rank]++ == 0);
    assert(count < 3 * RADIX);
    for (int i = 0; i < count; i++) {
        for (int level = 0; level < PLACE_LEVELS; level++)
            census->crossings[level] += (places[rank] ^ places[children[i]]) >> level * PLACE_LEVEL_BITS != 0;
        int below = walk(places, children[i], census);
        depth = below >= depth ? below + 1 : depth;
    }
    return depth;
}

static void check(const place *places, int caches, int nodes, int packages, int depth)
{
    struct census census = {0};
    assert(walk(places, 0, &census) <= depth);
    for (int rank = 0; rank < RANKS; rank++)
        assert(census.visits[rank] == 1);
    // No tree that joins them all can do with fewer.
    assert(census.crossings[0] == caches - 1);
    assert(census.crossings[1] == nodes - 1);
    assert(census.crossings[2] == packages - 1);
}

static place place_of_core(unsigned core)
{
    return (core / 64 << PLACE_LEVEL_BITS | core / 16) << PLACE_LEVEL_BITS | core / 8;
}

int main(void)
{
    place places[RANKS] = {0};
    check(places, 1, 1, 1, 3);
    for (unsigned rank = 0; rank < RANKS; rank++)
        places[rank] = place_of_core(rank);
    check(places, 16, 8, 2, 4);
    for (unsigned rank = 0; rank < RANKS; rank++)
        places[rank] = place_of_core(rank % 2 * 64 + rank / 2);
    check(places, 16, 8, 2, 4);
    return 0;
}
