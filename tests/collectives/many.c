// What only happens among more than 32 ranks. The calls are nonblocking, so that they go by messages.
#include "forms.h"

enum { RANKS = 34, ROOT = 5, LONG = 400 };
static int out[RANKS * LONG], in[RANKS * LONG];

static void reset(void)
{
    EXPECT_EQUAL(size, RANKS);
    form = NONBLOCKING;
    for (int i = 0; i < RANKS * LONG; i++) {
        out[i] = rank * RANKS * LONG + i;
        in[i] = -1;
    }
}

static void expect_truncation(int code, int at_rank)
{
    EXPECT(rank != at_rank || class_of(code) == MPI_ERR_TRUNCATE);
    EXPECT_EQUAL(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
}

// The block that does not fit is short enough for a bundle, or is not.
TEST(a_bundled_block_that_is_too_long_is_an_error)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 2; turn++) {
        int sent = turn ? LONG : 3;
        reset();
        expect_truncation(IN_FORM(Gather, gather, out, rank == 20 ? sent : 2, MPI_INT, in, 2, MPI_INT, ROOT,
                                  MPI_COMM_WORLD),
                          ROOT);
        expect_truncation(IN_FORM(Scatter, scatter, out, sent, MPI_INT, in, rank == 20 ? 2 : sent, MPI_INT,
                                  ROOT, MPI_COMM_WORLD),
                          20);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

TEST(alltoall_by_bruck_swaps_every_block)
{
    reset();
    IN_FORM(Alltoall, alltoall, out, 2, MPI_INT, in, 2, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < 2 * RANKS; i++)
        EXPECT_EQUAL(in[i], i / 2 * RANKS * LONG + 2 * rank + i % 2);
}

// The second call differs from the first in nothing but its arrays.
TEST(alltoallv_of_mostly_empty_blocks_follows_its_counts)
{
    for (int shift = 1; shift <= 2; shift++) {
        int sent[RANKS] = {0}, room[RANKS] = {0}, places[RANKS] = {0}, from = (rank + RANKS - shift) % RANKS;
        sent[(rank + shift) % RANKS] = room[from] = 1;
        reset();
        IN_FORM(Alltoallv, alltoallv, out, sent, places, MPI_INT, in, room, places, MPI_INT, MPI_COMM_WORLD);
        EXPECT(in[0] == from * RANKS * LONG && in[1] == -1);
    }
}
