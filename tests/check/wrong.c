// Programs that finish and are wrong, and one that only looks so. Three ranks, of which the last often idles.
// NOLINTBEGIN(clang-analyzer-*)
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int rank, peer, ints[64];
static double doubles[64];
static MPI_Request requests[2];

static void types(void)
{
    MPI_Datatype record;
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT},
                           &record);
    MPI_Type_commit(&record);
    for (int round = 0; round < 3; round++) {
        if (rank == 0)
            MPI_Send(ints, 1, record, 1, 0, WORLD); // sends a record
        if (rank == 1)
            MPI_Recv(ints, 9, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); // receives ints
    }
    MPI_Type_free(&record);
}

static void changed(void)
{
    MPI_Iexscan(ints, ints + 8, 4, MPI_INT, MPI_SUM, WORLD, requests); // starts a scan
    ints[3]++;
    MPI_Wait(requests, IGNORE); // waits for the scan
}

static void changed_receive(void)
{
    MPI_Irecv(ints, 4, MPI_INT, rank, 0, WORLD, requests); // starts a receive
    ints[3]++;
    MPI_Send(ints + 8, 4, MPI_INT, rank, 0, WORLD);
    MPI_Wait(requests, IGNORE);
}

static void overlap(void)
{
    MPI_Irecv(ints, 4, MPI_INT, rank, 0, WORLD, &requests[0]);     // first receive
    MPI_Irecv(ints + 3, 4, MPI_INT, rank, 0, WORLD, &requests[1]); // second receive
    MPI_Send(ints + 8, 1, MPI_INT, rank, 0, WORLD);
    MPI_Send(ints + 8, 1, MPI_INT, rank, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void too_small(void)
{
    int local[5];
    char *block = malloc(100);
    void *volatile buffers[] = {local, block + 60, ints + 60};
    MPI_Sendrecv(doubles, 0, MPI_INT, rank, 0, buffers[0], 6, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Sendrecv(doubles, 0, MPI_INT, rank, 0, buffers[1], 50, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Sendrecv(doubles, 0, MPI_INT, rank, 0, buffers[2], 7, MPI_INT, rank, 0, WORLD, IGNORE);
    free(block);
}

static void buffering(void)
{
    MPI_Isend(ints, 1, MPI_INT, peer, 0, WORLD, requests); // sends first
    MPI_Wait(requests, IGNORE);
    MPI_Recv(ints, 1, MPI_INT, peer, 0, WORLD, IGNORE);
}

static void two_communicators(void)
{
    MPI_Comm comms[2] = {WORLD};
    MPI_Comm_dup(WORLD, &comms[1]);
    for (int i = 0; i < 2; i++)
        MPI_Bcast(ints, 1, MPI_INT, 0, comms[rank ? i : 1 - i]); // broadcasts in turn
    MPI_Comm_free(&comms[1]);
}

static void order(void)
{
    if (rank == 0)
        MPI_Barrier(WORLD);                           // barrier first
    MPI_Ibcast(ints, 1, MPI_INT, 0, WORLD, requests); // broadcast
    if (rank != 0)
        MPI_Barrier(WORLD);
    MPI_Wait(requests, IGNORE);
}

static void gathered_types(void)
{
    MPI_Gatherv(ints + 8, 1, rank == 2 ? MPI_FLOAT : MPI_INT, ints, (int[]){1, 1, 1}, (int[]){0, 1, 2},
                MPI_INT, 0, WORLD);
}

static void conflict(void)
{
    MPI_Win window;
    MPI_Win_create(ints, 64, 4, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 1)
        MPI_Put(ints + 32, 2, MPI_INT, 0, 2, 2, MPI_INT, window); // puts
    if (rank == 2)
        MPI_Get(ints + 32, 2, MPI_INT, 0, 3, 2, MPI_INT, window); // gets
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void stored(void)
{
    MPI_Win window;
    MPI_Win_create(ints, 64, 4, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        ints[3] = 1;
    if (rank == 1)
        MPI_Get(ints + 32, 2, MPI_INT, 0, 2, 2, MPI_INT, window); // reads what is stored
    MPI_Win_fence(0, window);
    if (rank > 0)
        MPI_Accumulate(ints + 32, 1, rank == 1 ? MPI_INT : MPI_FLOAT, 0, 0, 1,
                       rank == 1 ? MPI_INT : MPI_FLOAT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void too_soon(void)
{
    MPI_Win window;
    MPI_Rsend(ints, 1, MPI_INT, peer, 0, WORLD); // is not awaited yet
    MPI_Sendrecv(ints, 1, MPI_INT, peer, 1, ints + 1, 1, MPI_INT, peer, 1, WORLD, IGNORE);
    MPI_Recv(ints, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Win_create(ints, 64, 4, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Rput(ints + 32, 1, MPI_INT, peer, 0, 1, MPI_INT, window, requests); // puts with a request
    ints[32]++;
    MPI_Wait(requests, IGNORE);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void *call_from_thread(void *unused)
{
    MPI_Barrier(WORLD); // in a thread
    return unused;
}

static void thread(void)
{
    pthread_t other;
    pthread_create(&other, NULL, call_from_thread, NULL);
    pthread_join(other, NULL);
}

static void unfinished(void)
{
    MPI_Isend(ints, 1, MPI_INT, peer, 9, WORLD, requests); // never finished
}

static void leak(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm); // leaks
}

// Receives of different types complete in reverse, into columns that interleave.
static void innocent(void)
{
    MPI_Datatype column;
    MPI_Type_vector(4, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(doubles, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, &requests[0]);
    MPI_Irecv(ints, 1, column, peer, 0, WORLD, &requests[1]);
    MPI_Send(doubles + 1, 1, MPI_DOUBLE, peer, 0, WORLD);
    MPI_Send(ints + 1, 1, column, peer, 0, WORLD);
    MPI_Wait(&requests[1], IGNORE);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Type_free(&column);

    MPI_Bcast(ints, 1, MPI_INT, 0, MPI_COMM_SELF);
    MPI_Reduce(doubles, doubles + 1, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_SELF);
    MPI_Barrier(MPI_COMM_SELF);

    // A store that a barrier orders before the accesses, and a comparand that the result replaces.
    MPI_Win window;
    MPI_Win_create(ints, 64, 4, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    ints[3] = 7;
    MPI_Barrier(WORLD);
    MPI_Get(ints + 32, 1, MPI_INT, peer, 3, 1, MPI_INT, window);
    MPI_Compare_and_swap(ints + 33, ints + 34, ints + 34, MPI_INT, 0, 0, window);
    MPI_Win_fence(0, window);
    MPI_Put(ints + 32, 1, MPI_INT, peer, 5, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    // A flush frees the buffer of a request, and a ready send follows its receive.
    MPI_Win_lock_all(0, window);
    MPI_Rput(ints + 32, 1, MPI_INT, peer, 6, 1, MPI_INT, window, &requests[0]);
    MPI_Win_unlock_all(window);
    ints[32]++;
    MPI_Irecv(ints + 40, 1, MPI_INT, peer, 0, WORLD, &requests[1]);
    MPI_Barrier(WORLD);
    MPI_Rsend(ints + 41, 1, MPI_INT, peer, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
#define CASE(name)                                                                                           \
    {                                                                                                        \
#name, name                                                                                          \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(types),     CASE(changed),         CASE(overlap),
                 CASE(too_small), CASE(buffering),       CASE(two_communicators),
                 CASE(order),     CASE(gathered_types),  CASE(conflict),
                 CASE(thread),    CASE(unfinished),      CASE(leak),
                 CASE(innocent),  CASE(changed_receive), CASE(stored),
                 CASE(too_soon)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    peer = rank < 2 ? 1 - rank : rank;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return MPI_Finalize();
}
// NOLINTEND(clang-analyzer-*)
