// ranks: 2 3 7
// The pool of collective segments: its memory is bounded, and a segment that is reused holds nothing stale.
#include "check.h"

static int in[100];

static long shared_kilobytes(void)
{
    char line[256];
    long kilobytes = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file))
        kilobytes = strncmp(line, "RssShmem:", 9) == 0 ? strtol(line + 9, NULL, 10) : kilobytes;
    fclose(file);
    return kilobytes;
}

// Without a budget for their buffers, each rank here would touch over 100 MB.
TEST(hundreds_of_communicators_round_alike_in_bounded_memory)
{
    enum { COMMS = 300, COUNT = 16000 };
    static MPI_Comm comms[COMMS];
    static double terms[COUNT], first[COUNT], sums[COUNT];
    uint64_t seed = (uint64_t)rank;
    if (size != 3)
        return;
    for (int i = 0; i < COUNT; i++)
        terms[i] = 1.0 / (double)(1 + random_below(&seed, 1000));
    long before = shared_kilobytes();
    for (int turn = 0; turn < COMMS + 20; turn++) {
        if (turn < COMMS)
            MPI_Comm_dup(WORLD, &comms[turn]);
        MPI_Allreduce(terms, turn ? sums : first, COUNT, MPI_DOUBLE, MPI_SUM, comms[turn % COMMS]);
        for (int i = 0; turn && i < COUNT; i++)
            EXPECT(sums[i] == first[i]);
    }
    EXPECT(shared_kilobytes() - before < 48 << 10);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

// Each rank here would otherwise hold 64 KB of slots for each communicator, and read as much of two others'.
TEST(hundreds_of_busy_communicators_give_their_slots_back)
{
    enum { COMMS = 400, CALLS = 520 };
    static MPI_Comm comms[COMMS];
    if (size != 3)
        return;
    long before = shared_kilobytes();
    for (int turn = 0; turn < COMMS + 20; turn++) {
        if (turn < COMMS)
            MPI_Comm_dup(WORLD, &comms[turn]);
        MPI_Allreduce(MPI_IN_PLACE, &(double){1}, 1, MPI_DOUBLE, MPI_SUM, comms[turn % COMMS]);
        for (int call = 0; call < CALLS; call++) {
            int value = rank == 0 ? turn + call : -1;
            MPI_Bcast(&value, 1, MPI_INT, 0, comms[turn % COMMS]);
            EXPECT_EQUAL(value, turn + call);
        }
    }
    EXPECT(shared_kilobytes() - before < 48 << 10);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

// The ranks free them in different orders, and some have the ranks in reverse.
TEST(a_new_communicator_reads_nothing_that_a_freed_one_left)
{
    for (int turn = 0; turn < 40; turn++) {
        MPI_Comm comms[6];
        int count = 1 + turn % 6;
        for (int i = 0; i < count; i++) {
            MPI_Comm_split(WORLD, 0, (turn + i) % 3 ? rank : -rank, &comms[i]);
            for (int call = 0; call < 4 + turn % 5; call++) {
                double sum = turn + call;
                MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comms[i]);
                EXPECT(sum == size * (turn + call));
            }
            int root = (turn + i) % 3 ? 0 : size - 1;
            in[99] = rank == root ? turn : -1;
            MPI_Bcast(in, 100, MPI_INT, 0, comms[i]);
            EXPECT_EQUAL(in[99], turn);
        }
        for (int i = 0; i < count; i++)
            MPI_Comm_free(&comms[(i + rank) % count]);
    }
}
