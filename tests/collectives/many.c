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

// The root's blocks take the tree or go directly, whichever the others' room would suggest.
TEST(scatter_leaves_spare_room_alone)
{
    static const int lengths[][2] = {{2, 2}, {2, 3}, {2, LONG}, {LONG - 1, LONG}, {LONG, LONG}};
    for (int turn = 0; turn < 5; turn++) {
        int sent = lengths[turn][0], room = rank % 3 == 1 ? sent : lengths[turn][1];
        reset();
        IN_FORM(Scatter, scatter, out, sent, MPI_INT, in, room, MPI_INT, ROOT, MPI_COMM_WORLD);
        for (int i = 0; i < LONG; i++)
            EXPECT_EQUAL(in[i], i < sent ? ROOT * RANKS * LONG + rank * sent + i : -1);
    }
}

TEST(gather_by_a_tree_leaves_spare_room_alone)
{
    reset();
    IN_FORM(Gather, gather, out, 2, MPI_INT, in, 3, MPI_INT, ROOT, MPI_COMM_WORLD);
    for (int i = 0; rank == ROOT && i < 3 * RANKS; i++)
        EXPECT_EQUAL(in[i], i % 3 < 2 ? i / 3 * RANKS * LONG + i % 3 : -1);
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
