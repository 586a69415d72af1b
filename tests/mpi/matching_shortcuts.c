// ranks: 2 3
// Each shortcut in matching has a guard, and each test here fails without one of them. Rank 0 sends to
// rank 1.
#include "check.h"

#include <stdbool.h>
#include <unistd.h>

enum { TAG = 5, OTHER_TAG = 6, GO = 7, ROUNDS = 8 };

static int receive(int source, int tag, MPI_Comm comm)
{
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
    return value;
}

// Enough traffic for the pair to have rings of its own, which the shortcuts need.
static void warm_up(void)
{
    for (int i = 0; i < 40 && rank < 2; i++)
        MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, GO, NULL, 0, MPI_INT, 1 - rank, GO, WORLD,
                     MPI_STATUS_IGNORE);
}

struct message {
    int tag;
    MPI_Comm comm;
};

// Rank 0 sends 1 and then 2. Rank 1 gives them time to arrive, and does not look at them.
static void deliver_unseen(struct message first, struct message second)
{
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, GO, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&(int){1}, 1, MPI_INT, 1, first.tag, first.comm);
        MPI_Send(&(int){2}, 1, MPI_INT, 1, second.tag, second.comm);
    } else if (rank == 1) {
        MPI_Send(NULL, 0, MPI_INT, 0, GO, WORLD);
        usleep(3000);
    }
}

static void older_receive_comes_first(int source, int tag, bool younger_blocks)
{
    warm_up();
    for (int round = 0; round < ROUNDS; round++) {
        int older = -1, younger = -1;
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        if (rank == 1)
            MPI_Irecv(&older, 1, MPI_INT, source, tag, WORLD, &requests[0]);
        if (rank == 1 && !younger_blocks)
            MPI_Irecv(&younger, 1, MPI_INT, 0, TAG, WORLD, &requests[1]);
        deliver_unseen((struct message){TAG, WORLD}, (struct message){TAG, WORLD});
        if (rank != 1)
            continue;
        if (younger_blocks)
            younger = receive(0, TAG, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQUAL(older, 1);
        EXPECT_EQUAL(younger, 2);
    }
    MPI_Barrier(WORLD);
}

TEST(no_receive_overtakes_an_older_one)
{
    for (int blocks = 0; blocks < 2; blocks++) {
        older_receive_comes_first(0, TAG, blocks);
        older_receive_comes_first(MPI_ANY_SOURCE, TAG, blocks);
        older_receive_comes_first(0, MPI_ANY_TAG, blocks);
        older_receive_comes_first(MPI_ANY_SOURCE, MPI_ANY_TAG, blocks);
    }
}

TEST(an_unexpected_message_comes_before_one_still_in_the_ring)
{
    warm_up();
    for (int round = 0; round < 2 * ROUNDS; round++) {
        if (rank == 0)
            MPI_Send(&(int){0}, 1, MPI_INT, 1, TAG, WORLD);
        if (rank == 1)
            MPI_Probe(0, TAG, WORLD, MPI_STATUS_IGNORE);
        deliver_unseen((struct message){TAG, WORLD}, (struct message){TAG, WORLD});
        for (int i = 0; rank == 1 && i < 3; i++)
            EXPECT_EQUAL(receive(0, TAG, WORLD), i);
    }
}

TEST(the_next_message_is_passed_over_if_its_tag_or_communicator_differs)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    warm_up();
    for (int round = 0; round < 4 * ROUNDS; round++) {
        struct message first = round % 2 ? (struct message){OTHER_TAG, WORLD} : (struct message){TAG, other};
        int second = -1;
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 1 && round % 4 < 2)
            MPI_Irecv(&second, 1, MPI_INT, 0, TAG, WORLD, &request);
        deliver_unseen(first, (struct message){TAG, WORLD});
        if (rank != 1)
            continue;
        if (request == MPI_REQUEST_NULL)
            second = receive(0, TAG, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(second, 2);
        EXPECT_EQUAL(receive(0, first.tag, first.comm), 1);
    }
    MPI_Comm_free(&other);
}

TEST(a_waiting_message_is_truncated_or_spread_out_like_any_other)
{
    MPI_Datatype shifted;
    MPI_Type_create_hindexed(2, (int[]){2, 2}, (MPI_Aint[]){0, 6}, MPI_BYTE, &shifted);
    MPI_Type_commit(&shifted);
    return_errors();
    warm_up();
    for (int round = 0; round < ROUNDS; round++) {
        deliver_unseen((struct message){TAG, WORLD}, (struct message){TAG, WORLD});
        if (rank != 1)
            continue;
        unsigned char bytes[8];
        memset(bytes, 9, sizeof bytes);
        MPI_Recv(bytes, 1, shifted, 0, TAG, WORLD, MPI_STATUS_IGNORE);
        EXPECT(memcmp(bytes, (unsigned char[]){1, 0, 9, 9, 9, 9, 0, 0}, sizeof bytes) == 0);
        EXPECT_ERROR(MPI_Recv(bytes, 2, MPI_BYTE, 0, TAG, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        EXPECT_EQUAL(bytes[2], 9);
    }
    MPI_Type_free(&shifted);
}

// The short one could leave at once, but the long ones fill the ring and then use up the credit.
TEST(a_short_send_does_not_overtake_those_that_wait)
{
    enum { LONG_ONES = 60, INTS = 15000 };
    static int data[INTS];
    static MPI_Request requests[2 * LONG_ONES];
    warm_up();
    for (int i = 0; rank == 0 && i < 2 * LONG_ONES; i++)
        MPI_Isend(data, i % 2 ? 1 : INTS, MPI_INT, 1, i, WORLD, &requests[i]);
    if (rank == 0)
        MPI_Waitall(2 * LONG_ONES, requests, MPI_STATUSES_IGNORE);
    if (rank == 1)
        usleep(20000);
    for (int i = 0; rank == 1 && i < 2 * LONG_ONES; i++) {
        MPI_Status status;
        MPI_Recv(data, INTS, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status);
        EXPECT_EQUAL(status.MPI_TAG, i);
    }
}

static void poll_for(double seconds)
{
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end; usleep(50))
        MPI_Iprobe(MPI_ANY_SOURCE, GO, WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

// Rank 1 reads its ring and receives nothing, until it refuses more credit. The ring is then empty, and the
// credit that is left over would do for the short send.
TEST(a_short_send_does_not_overtake_those_that_flow_control_holds)
{
    enum { LONG_ONES = 220, WITHIN_LIMIT = 135, INTS = 15000 };
    static int data[INTS];
    static MPI_Request requests[LONG_ONES + 1];
    if (rank == 0) {
        for (int i = 0; i < LONG_ONES; i++)
            MPI_Isend(data, INTS, MPI_INT, 1, 100 + i, WORLD, &requests[i]);
        MPI_Wait(&requests[WITHIN_LIMIT], MPI_STATUS_IGNORE);
        poll_for(0.06);
        MPI_Isend(data, 1, MPI_INT, 1, 100 + LONG_ONES, WORLD, &requests[LONG_ONES]);
        MPI_Waitall(LONG_ONES + 1, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        MPI_Probe(0, 100 + WITHIN_LIMIT, WORLD, MPI_STATUS_IGNORE);
        poll_for(0.1);
    }
    for (int i = 0; rank == 1 && i <= LONG_ONES; i++) {
        MPI_Status status;
        MPI_Recv(data, INTS, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status);
        EXPECT_EQUAL(status.MPI_TAG, 100 + i);
    }
}

// Short contiguous data would travel with its RTS.
TEST(a_short_synchronous_send_waits_and_may_have_gaps)
{
    int got[2] = {-1, -1}, has_ended = -1;
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    warm_up();
    if (rank == 0) {
        MPI_Ssend((int[]){1, 2, 3}, 1, spaced, 1, TAG, WORLD);
        MPI_Send(NULL, 0, MPI_INT, 1, OTHER_TAG, WORLD);
    } else if (rank == 1) {
        MPI_Probe(0, TAG, WORLD, MPI_STATUS_IGNORE);
        poll_for(0.005);
        MPI_Iprobe(0, OTHER_TAG, WORLD, &has_ended, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(has_ended, 0);
        MPI_Recv(got, 2, MPI_INT, 0, TAG, WORLD, MPI_STATUS_IGNORE);
        EXPECT(got[0] == 1 && got[1] == 3);
        receive(0, OTHER_TAG, WORLD);
    }
    MPI_Type_free(&spaced);
}

// Short messages take a reply slot or the ring, as the traffic before them has left the turns. There are
// enough of them for the counters to wrap.
TEST(bursts_exchanges_and_replies_keep_their_order)
{
    enum { STEPS = 60000, INTS_MAX = 200 };
    static const int lengths[] = {1, 1, 1, 10, 11, INTS_MAX};
    int data[INTS_MAX] = {0}, sent = 0, received = 0;
    uint64_t seed = 7;
    warm_up();
    for (int step = 0; step < STEPS && size == 2; step++) {
        int counts[2] = {(int)random_below(&seed, 4), (int)random_below(&seed, 4)};
        int length = lengths[random_below(&seed, 6)], source = step % 3 ? 1 - rank : MPI_ANY_SOURCE;
        for (int i = 0; i < counts[rank]; i++) {
            data[0] = data[length - 1] = sent++;
            MPI_Send(data, length, MPI_INT, 1 - rank, TAG, WORLD);
        }
        for (int i = 0; i < counts[1 - rank]; i++, received++) {
            MPI_Recv(data, INTS_MAX, MPI_INT, source, TAG, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(data[0], received);
            EXPECT_EQUAL(data[length - 1], received);
        }
    }
}
