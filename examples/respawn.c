// Heat flows along a rod, and the solver outlives its ranks. Each rank keeps a checkpoint of its own cells
// and a copy of its left neighbour's. After a failure the survivors spawn replacements, and all go back to
// the last checkpoint.
//
//   mpicc respawn.c -o respawn
//   mpirun --with-ft ulfm -n 4 ./respawn 2@250 0@620     # rank 2 dies at step 250, and rank 0 at step 620
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 16, STEPS = 1000, STEPS_PER_CHECKPOINT = 100, NONE = -1 };

struct state {
    int step;
    double heat[CELLS + 2]; // the first and the last are the neighbours'
};

static MPI_Comm comm;
static int rank, size;
static struct state now, own = {.step = NONE}, lefts = {.step = NONE};
static int furthest_step = NONE; // that the job has reached; it keeps a replacement from dying there again

static int shift(const struct state *out, struct state *in, int by)
{
    return MPI_Sendrecv(out, sizeof *out, MPI_BYTE, (rank + size + by) % size, 0, in, sizeof *in, MPI_BYTE,
                        (rank + size - by) % size, 0, comm, MPI_STATUS_IGNORE);
}

// The same on all survivors. Revoking first frees those that wait for this rank.
static int all_are_well(MPI_Comm among, int error)
{
    int well = error == MPI_SUCCESS;
    if (!well)
        MPIX_Comm_revoke(among);
    return MPIX_Comm_agree(among, &well) == MPI_SUCCESS && well;
}

static int take_step(char **deaths)
{
    for (; now.step > furthest_step && *deaths; deaths++) {
        char *at;
        if (strtol(*deaths, &at, 10) == rank && *at == '@' && strtol(at + 1, NULL, 10) == now.step)
            raise(SIGKILL);
    }
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    double *heat = now.heat, old[CELLS + 2];
    int error = MPI_Sendrecv(&heat[1], 1, MPI_DOUBLE, left, 1, &heat[CELLS + 1], 1, MPI_DOUBLE, right, 1,
                             comm, MPI_STATUS_IGNORE);
    if (!error)
        error = MPI_Sendrecv(&heat[CELLS], 1, MPI_DOUBLE, right, 1, &heat[0], 1, MPI_DOUBLE, left, 1, comm,
                             MPI_STATUS_IGNORE);
    memcpy(old, heat, sizeof old);
    for (int i = 1; i <= CELLS; i++)
        heat[i] = (old[i - 1] + 2 * old[i] + old[i + 1]) / 4;
    now.step++;
    return error;
}

// The old checkpoint is given up only once every rank has the new one.
static int reach_checkpoint(int step, char **deaths, double *total)
{
    struct state received;
    int error = MPI_SUCCESS;
    while (!error && now.step < step)
        error = take_step(deaths);
    double sum = 0;
    for (int i = 1; i <= CELLS; i++)
        sum += now.heat[i];
    if (!all_are_well(comm, error || shift(&now, &received, 1) ||
                                MPI_Allreduce(&sum, total, 1, MPI_DOUBLE, MPI_SUM, comm)))
        return 0;
    own = now;
    lefts = received;
    return 1;
}

// Old ranks keep their numbers, and new ones fill the gaps. It frees `inter`. False if it must be tried
// again.
static int merge(MPI_Comm inter, int is_new, MPI_Comm *whole)
{
    MPI_Comm merged = MPI_COMM_NULL;
    int remote = 0, local = 0, position = 0, error = MPI_Intercomm_merge(inter, is_new, &merged);
    MPI_Comm_size(inter, &local);
    MPI_Comm_remote_size(inter, &remote);
    size = local + remote;
    int *is_taken = calloc((size_t)size, sizeof *is_taken);
    if (!is_new)
        is_taken[rank] = 1;
    // On an intercommunicator each side hears the other's flags, so the second round gives it its own.
    int well = !error;
    for (int round = 0; round < 2; round++)
        well = MPIX_Comm_agree(inter, &well) == MPI_SUCCESS && well && !error;
    if (well) {
        error = MPI_Allreduce(MPI_IN_PLACE, is_taken, size, MPI_INT, MPI_MAX, merged);
        MPI_Comm_rank(inter, &position);
        for (int gap = 0; is_new && gap < size; gap++)
            if (!is_taken[gap] && position-- == 0)
                rank = gap;
        well = all_are_well(merged, error || MPI_Comm_split(merged, 0, rank, whole));
    }
    free(is_taken);
    if (merged != MPI_COMM_NULL)
        MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    return well;
}

static void replace_the_dead(char **argv)
{
    for (int done = 0, wanted = size; !done; size = wanted) {
        MPI_Comm survivors, inter = MPI_COMM_NULL, whole;
        int left;
        MPIX_Comm_shrink(comm, &survivors);
        MPI_Comm_size(survivors, &left);
        int error = MPI_Comm_spawn(argv[0], argv + 1, wanted - left, MPI_INFO_NULL, 0, survivors, &inter,
                                   MPI_ERRCODES_IGNORE);
        if (all_are_well(survivors, error))
            done = merge(inter, 0, &whole);
        MPI_Comm_free(&survivors);
        if (done) {
            MPI_Comm_free(&comm);
            comm = whole;
        }
    }
}

// A new rank gets its cells from its right neighbour, and its copy from its left one.
static int restore(void)
{
    struct state from_right, from_left;
    int furthest = now.step > furthest_step ? now.step : furthest_step;
    int error = shift(&lefts, &from_right, -1) || shift(&own, &from_left, 1) ||
                MPI_Allreduce(&furthest, &furthest_step, 1, MPI_INT, MPI_MAX, comm);
    if (!all_are_well(comm, error))
        return 0;
    if (own.step == NONE)
        own = from_right;
    if (lefts.step == NONE)
        lefts = from_left;
    if (own.step == NONE) {
        fprintf(stderr, "rank %d and the neighbour with its checkpoint have both failed\n", rank);
        MPI_Abort(comm, 1);
    }
    now = own;
    return 1;
}

int main(int argc, char **argv)
{
    MPI_Comm parents;
    double total = 0;
    int well;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parents);
    if (parents == MPI_COMM_NULL) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        now.heat[0] = rank == 0 ? 100 : 0;
        well = reach_checkpoint(0, argv + 1, &total);
    } else {
        MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
        if (!merge(parents, 1, &comm))
            return MPI_Finalize();
        well = restore();
    }
    while (!well || own.step < STEPS) {
        if (well) {
            well = reach_checkpoint(own.step + STEPS_PER_CHECKPOINT, argv + 1, &total);
        } else {
            replace_the_dead(argv);
            well = restore();
        }
    }
    if (rank == 0)
        printf("after %d steps the rod holds %.6f\n", STEPS, total);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
