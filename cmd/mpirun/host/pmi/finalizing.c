#include "mpirun/host/pmi/finalizing.h"

#include "mpirun/host/descendants.h"

// Intel MPI, and MPICH's other network module, reach UCX through libfabric.
bool finalizing_may_deadlock(const struct rank *rank)
{
    return process_has_loaded(rank->program, "/libucp.so") &&
           !process_has_loaded(rank->program, "/libfabric.so");
}

static bool has_reached_finalize(const struct rank *rank, int round)
{
    if (rank->programs != round)
        return rank->programs > round;
    return !rank->uses_pmi || process_has_entered(rank->program, "*MPI_Finalize");
}

// While the program runs, this stops at the first rank and so reads only one stack.
bool finalizing_is_reached(int round)
{
    for (const struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++)
        if (!has_reached_finalize(rank, round))
            return false;
    return true;
}
