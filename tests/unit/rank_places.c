// What the launcher tells ranks of where they are bound, on a host of 2 packages with 2 caches each.
#include "boot/boot.h"
#include "mpirun/plan/plan.h"

#include <stdlib.h>

enum { RANKS = 8 };

int main(void)
{
    setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 l3:2 core:2 pu:1", true);
    struct placement placement = {.map_by = LEVEL_CORE, .bind_to = LEVEL_CORE, .rank_by = RANK_BY_FILL};
    struct bindings bindings;
    if (bindings_compute(&bindings, &placement, RANKS, NULL))
        return 1;
    int wrong = 0;
    for (unsigned rank = 0; rank < RANKS; rank++) {
        place package = rank / 4 + 1, cache = rank / 2 + 1;
        place wanted = (package << PLACE_LEVEL_BITS | package) << PLACE_LEVEL_BITS | cache;
        if (bindings.of_rank[rank].place != wanted)
            wrong += fprintf(stderr, "rank %u is at %#x, not %#x\n", rank, bindings.of_rank[rank].place,
                             wanted) > 0;
    }
    bindings_free(&bindings, RANKS);
    return wrong;
}
