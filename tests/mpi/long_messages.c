// ranks: 2
// The same memory carries message after message, so that within a host every way of copying gets its turn.
#include "check.h"

#include <unistd.h>

enum { ROOM = 6 << 20, INTS = ROOM / sizeof(int), ROUNDS = 9 };

static int *resident_ints(void)
{
    return memset(aligned_alloc(2 << 20, ROOM), 0xff, ROOM);
}

static void fill(int *data, int count, int seed)
{
    for (int i = 0; i < count; i++)
        data[i] = seed + i;
}

static void expect_filled(const int *data, int count, int seed)
{
    for (int i = 0; i < count; i++)
        if (data[i] != seed + i)
            fail_test(__LINE__, "element %d of %d is %d, not %d", i, count, data[i], seed + i);
}

static void bounce(int *data)
{
    for (int round = 0; round < ROUNDS; round++) {
        int count = INTS / (1 + round % 3) - 7 - round, *start = data + round % 5;
        start[count] = -round;
        if (rank == round % 2) {
            fill(start, count, round);
            start[count] = 1;
            MPI_Send(start, count, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
            fill(start, count, 1000);
        } else {
            MPI_Recv(start, count + 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect_filled(start, count, round);
            EXPECT_EQUAL(start[count], -round);
        }
    }
}

TEST(a_buffer_that_bounces_arrives_whole_and_no_further)
{
    int *data = resident_ints();
    bounce(data);
    free(data);
}

// On some processors, one way round is copied through a further buffer.
TEST(buffers_that_lie_unlike_in_their_pages_bounce_likewise)
{
    int *data = resident_ints();
    bounce(data + rank);
    free(data);
}

TEST(long_broadcasts_from_either_rank_reuse_one_buffer)
{
    int *data = resident_ints();
    for (int round = 0; round < 12; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        fill(data, INTS, rank == round % 2 ? round : -1);
        MPI_Bcast(data, INTS, MPI_INT, round % 2, MPI_COMM_WORLD);
        expect_filled(data, INTS, round);
    }
    free(data);
}

TEST(many_long_sends_under_way_reach_their_own_receives)
{
    enum { PARTS = 16, PART = INTS / PARTS };
    int *data = resident_ints();
    MPI_Request requests[PARTS];
    for (int round = 0; round < ROUNDS / 2; round++) {
        if (rank == 0)
            fill(data, INTS, round);
        for (int i = 0; i < PARTS; i++) {
            int tag = rank ? PARTS - 1 - i : i, *part = data + (size_t)tag * PART;
            if (rank == 0)
                MPI_Isend(part, PART, MPI_INT, 1, tag, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(part, PART, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(PARTS, requests, MPI_STATUSES_IGNORE);
        expect_filled(data, INTS, round);
    }
    free(data);
}

// Each way of waiting tells the other rank something else about who may copy.
TEST(exchanges_of_rewritten_buffers_arrive_however_they_are_awaited)
{
    int *out = resident_ints(), *in = resident_ints();
    for (int round = 0, count = 11; count < INTS; round++, count = count * 5 / 4 + 1) {
        MPI_Request requests[2];
        int done = 0, index = 0;
        fill(out, count, 2 * round + rank);
        MPI_Irecv(in, count, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, count, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
        switch ((round >> rank) % 3) {
        case 0: MPI_Wait(&requests[0], MPI_STATUS_IGNORE); break;
        case 1: MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE); break;
        default: break;
        }
        while (!done)
            MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        expect_filled(in, count, 2 * round + 1 - rank);
    }
    free(out);
    free(in);
}

TEST(bursts_each_way_in_turn_keep_their_data)
{
    enum { BURSTS = 40, LONGEST = 5000 };
    static int data[LONGEST];
    uint64_t seed = 7;
    for (int burst = 0; burst < BURSTS; burst++) {
        for (int left = (int)random_below(&seed, 50); left > 0; left--) {
            int count = (int)random_below(&seed, left % 2 ? LONGEST : 40);
            if (rank == burst % 2) {
                fill(data, count, burst * left);
                MPI_Send(data, count, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(data, count, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                expect_filled(data, count, burst * left);
            }
        }
    }
}

// On an oversubscribed host such a send brings its data along, which only a receive that is in time can take.
TEST(blocking_sends_arrive_whenever_their_receive_comes)
{
    enum { IN_TIME, AFTER_A_PROBE, AFTER_ONE_POLL, TOO_SHORT, MANNERS };
    int *data = resident_ints(), found = 0;
    uint64_t seed = 5;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 120; round++) {
        int count = 3000 + (int)random_below(&seed, 190000), manner = (int)random_below(&seed, 4UL * MANNERS);
        int room = manner == TOO_SHORT ? count / 2 : count;
        MPI_Barrier(WORLD);
        if (rank == 0) {
            fill(data, count, round);
            EXPECT_EQUAL(MPI_Ssend(data, count, MPI_INT, 1, 0, WORLD), MPI_SUCCESS);
            fill(data, count, 1000);
            continue;
        }
        if (manner == AFTER_A_PROBE)
            MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        if (manner == AFTER_ONE_POLL) {
            usleep(200);
            MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
        }
        data[room] = -1;
        int error = MPI_Recv(data, room, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(error, manner == TOO_SHORT ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        expect_filled(data, room, round);
        EXPECT_EQUAL(data[room], -1);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    free(data);
}
