#include "mpirun/host/pmi/finalizing.h"

#include "mpirun/host/descendants.h"
#include "mpirun/host/pmi/fence.h"
#include "mpirun/host/pmi/layout.h"

static const double SECONDS_BETWEEN_LOOKS = 1;

static int watched_round;
static void (*waive_barrier)(int round);

// Intel MPI, and MPICH's other network module, reach UCX through libfabric.
static bool is_mpich_on_ucx(pid_t process)
{
    return process_has_loaded(process, "/libucp.so") && !process_has_loaded(process, "/libfabric.so");
}

static bool has_reached_finalize(const struct rank *rank)
{
    if (rank->programs != watched_round)
        return rank->programs > watched_round;
    return !rank->uses_pmi || process_has_entered(rank->program, "*MPI_Finalize");
}

static void on_all_hosts(void *round, UNUSED const char *data, UNUSED size_t bytes)
{
    waive_barrier((int)(intptr_t)round);
}

// While the program runs, this reads one rank's stack each time.
static void look(struct trigger *trigger)
{
    for (const struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++) {
        if (!has_reached_finalize(rank)) {
            trigger_after(trigger, SECONDS_BETWEEN_LOOKS);
            return;
        }
    }
    fence_enter(fence_tag(FENCE_FINALIZING, watched_round), node_layout()->node_count, NULL, 0, on_all_hosts,
                (void *)(intptr_t)watched_round);
}

void finalizing_watch(const struct rank *rank, void (*waive)(int round))
{
    static struct trigger next_look = {.run = look};
    if (rank->programs <= watched_round || !is_mpich_on_ucx(rank->program))
        return;
    watched_round = rank->programs;
    waive_barrier = waive;
    trigger_after(&next_look, SECONDS_BETWEEN_LOOKS);
}
