// ranks: 2 3 6
// Ranks that disagree about a collective get an error, nobody hangs, and the next collective is right.
#include "forms.h"

#include <unistd.h>

enum { LONG = 100000 };
static int out[LONG * 6], in[LONG * 6];
static MPI_Comm comm;

// A communicator's first calls are messages; the fourth may set up shared memory, for later blocking ones.
static void open_comm(int calls_before, MPI_Errhandler handler)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    for (int i = 0; i < calls_before; i++)
        MPI_Barrier(comm);
}

static void expect_sound_and_close(void)
{
    int value = rank == 0 ? 42 : -1, one = 1, total = 0;
    EXPECT_EQUAL(MPI_Bcast(&value, 1, MPI_INT, 0, comm), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    EXPECT(value == 42 && total == size);
    MPI_Comm_free(&comm);
}

static void expect_caught(int (*mistake)(void))
{
    for (int turn = 0; turn < FORMS + 2; turn++) {
        form = turn < FORMS ? turn : BLOCKING;
        open_comm(turn < FORMS ? 0 : turn == FORMS ? 3 : 8, MPI_ERRORS_RETURN);
        int class = class_of(mistake()), failed = class != MPI_SUCCESS;
        EXPECT(!failed || class == MPI_ERR_TRUNCATE || class == MPI_ERR_NOT_SAME);
        MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        EXPECT(failed);
        expect_sound_and_close();
    }
}

#define MISTAKE(name, call)                                                                                  \
    static int make_##name(void)                                                                             \
    {                                                                                                        \
        return call;                                                                                         \
    }                                                                                                        \
    TEST(name)                                                                                               \
    {                                                                                                        \
        expect_caught(make_##name);                                                                          \
    }

static int odd_one(int usual, int unusual)
{
    return rank == size - 1 ? unusual : usual;
}

MISTAKE(barrier_against_bcast,
        rank == 0 ? IN_FORM(Barrier, barrier, comm) : IN_FORM(Bcast, bcast, in, 1, MPI_INT, 0, comm))
MISTAKE(different_operations,
        IN_FORM(Allreduce, allreduce, out, in, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, comm))
MISTAKE(different_lengths, IN_FORM(Allreduce, allreduce, out, in, odd_one(4, 8), MPI_INT, MPI_SUM, comm))
MISTAKE(lengths_of_different_algorithms,
        IN_FORM(Allreduce, allreduce, out, in, odd_one(1, LONG), MPI_INT, MPI_SUM, comm))
MISTAKE(blocks_of_different_algorithms,
        IN_FORM(Alltoall, alltoall, out, odd_one(LONG, 1), MPI_INT, in, odd_one(LONG, 1), MPI_INT, comm))
MISTAKE(scans_of_different_lengths, IN_FORM(Scan, scan, out, in, odd_one(2, 4), MPI_INT, MPI_SUM, comm))
MISTAKE(scans_by_different_algorithms, IN_FORM(Scan, scan, out, in, odd_one(1, LONG), MPI_INT, MPI_SUM, comm))
MISTAKE(roots_that_all_wait, IN_FORM(Reduce, reduce, out, in, 1, MPI_INT, MPI_SUM, rank, comm))
MISTAKE(roots_that_all_wait_for_another, IN_FORM(Bcast, bcast, in, LONG, MPI_INT, (rank + 1) % size, comm))
MISTAKE(too_little_room, IN_FORM(Bcast, bcast, in, odd_one(LONG, 2), MPI_INT, 0, comm))
MISTAKE(allgathers_with_different_rooms,
        IN_FORM(Allgather, allgather, out, 2, MPI_INT, in, odd_one(2, 3), MPI_INT, comm))
MISTAKE(alltoalls_that_send_different_sizes,
        IN_FORM(Alltoall, alltoall, out, odd_one(3, 2), MPI_INT, in, 3, MPI_INT, comm))
MISTAKE(an_empty_call_against_a_full_one,
        IN_FORM(Allreduce, allreduce, out, in, odd_one(1, 0), MPI_INT, MPI_SUM, comm))
MISTAKE(a_block_too_long, IN_FORM(Gather, gather, out, odd_one(2, 3), MPI_INT, in, 2, MPI_INT, 0, comm))
MISTAKE(an_own_block_too_long,
        IN_FORM(Allgather, allgather, out, odd_one(2, 3), MPI_INT, in, 2, MPI_INT, comm))

// The ranks of each host agree among themselves, so the difference shows only between hosts.
static int odd_host(int usual, int unusual)
{
    MPI_Comm host;
    int has_last = rank == size - 1, host_size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &host_size);
    if (host_size < size)
        MPI_Allreduce(MPI_IN_PLACE, &has_last, 1, MPI_INT, MPI_MAX, host);
    MPI_Comm_free(&host);
    return has_last ? unusual : usual;
}

static void expect_every_rank_to_fail(int usual, int unusual, int late_rank)
{
    int count = odd_host(usual, unusual);
    open_comm(8, MPI_ERRORS_RETURN);
    if (rank == late_rank)
        usleep(100000);
    EXPECT(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
    for (int i = 0; i < LONG; i++)
        out[i] = i;
    EXPECT_EQUAL(MPI_Allreduce(out, in, LONG, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    for (int i = 0; i < LONG; i++)
        EXPECT_EQUAL(in[i], i * size);
    expect_sound_and_close();
}

TEST(no_rank_gets_a_sum_when_hosts_differ_about_its_length)
{
    expect_every_rank_to_fail(1, 2, MPI_PROC_NULL);
    expect_every_rank_to_fail(LONG, LONG - 1, MPI_PROC_NULL);
    expect_every_rank_to_fail(3 * LONG, LONG / 5, MPI_PROC_NULL);
    expect_every_rank_to_fail(LONG, 1, MPI_PROC_NULL);
    expect_every_rank_to_fail(100, LONG, MPI_PROC_NULL);
}

// The rest of its host has heard from the other host by then, and left.
TEST(a_late_rank_gets_no_sum_when_hosts_differ_about_its_length)
{
    for (int late_rank = 0; late_rank < 2; late_rank++) {
        expect_every_rank_to_fail(1, 2, late_rank);
        expect_every_rank_to_fail(LONG, LONG - 1, late_rank);
    }
}

static int come_late(void)
{
    if (rank == 1)
        usleep(30000);
    return IN_FORM(Allreduce, allreduce, out, in, odd_one(4, 8), MPI_INT, MPI_SUM, comm);
}

TEST(a_rank_that_comes_after_the_others_gave_up)
{
    expect_caught(come_late);
}

TEST(the_error_shows_both_sides)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    open_comm(0, MPI_ERRORS_RETURN);
    int code = MPI_Allreduce(out, in, odd_one(4, 8), MPI_INT, MPI_SUM, comm);
    MPI_Error_string(code, text, &length);
    EXPECT(code != MPI_SUCCESS);
    EXPECT(strstr(text, "16 bytes") && strstr(text, "32 bytes"));
    expect_sound_and_close();
}

TEST(spare_room_is_left_alone_when_errors_return)
{
    static const int lengths[][2] = {{0, 1}, {3, 5}, {3, LONG}, {LONG / 2, LONG}};
    for (int turn = 0; turn < 4 * (FORMS + 1); turn++) {
        int sent = lengths[turn % 4][0], room = lengths[turn % 4][1];
        form = turn / 4 % FORMS;
        open_comm(turn / 4 == FORMS ? 8 : 0, MPI_ERRORS_RETURN);
        for (int i = 0; i < room; i++)
            in[i] = out[i] = rank == 0 ? i : -rank;
        EXPECT_EQUAL(IN_FORM(Bcast, bcast, in, rank % 2 ? room : sent, MPI_INT, 0, comm), MPI_SUCCESS);
        for (int i = 0; rank > 0 && i < room; i++)
            EXPECT_EQUAL(in[i], i < sent ? i : -rank);

        memset(in, 0, (size_t)size * room * sizeof(int));
        IN_FORM(Gather, gather, out, sent, MPI_INT, in, room, MPI_INT, 0, comm);
        for (int i = room; rank == 0 && i < size * room; i++)
            EXPECT_EQUAL(in[i], i % room < sent ? -(i / room) : 0);
        expect_sound_and_close();
    }
}

TEST(harmless_mistakes_pass_when_errors_return)
{
    unsigned char byte = (unsigned char)(126 + rank);
    return_errors();
    in[rank] = rank + 10;
    EXPECT_EQUAL(MPI_Allgather(&in[rank], 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Allreduce(in, in, size, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    for (int i = 0; i < size; i++)
        EXPECT_EQUAL(in[i], (i + 10) * size);
    EXPECT_EQUAL(MPI_Allreduce(MPI_IN_PLACE, &byte, 1, MPI_BYTE, MPI_MAX, WORLD), MPI_SUCCESS);
    EXPECT_EQUAL(byte, 125 + size);
}

// The root is aborted in the middle of its data, which other ranks are reading or have yet to read.
TEST(a_broadcast_that_is_aborted_gives_no_rank_half_of_its_data)
{
    open_comm(8, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 20; turn++) {
        for (int i = 0; i < 6 * LONG; i++)
            in[i] = rank == 0 ? turn + i : -1;
        int code = MPI_Bcast(in, odd_one(6 * LONG, 2), MPI_INT, 0, comm);
        EXPECT(rank < size - 1 || code != MPI_SUCCESS);
        for (int i = 0; code == MPI_SUCCESS && i < 6 * LONG; i++)
            EXPECT_EQUAL(in[i], turn + i);
    }
    expect_sound_and_close();
}

// Long enough for those who wait to ask the others what they are doing.
TEST(a_slow_rank_is_no_disagreement)
{
    open_comm(0, MPI_ERRORS_ARE_FATAL);
    if (rank == 0)
        usleep(300000);
    form = NONBLOCKING;
    IN_FORM(Barrier, barrier, comm);
    expect_sound_and_close();
}

TEST(a_nonblocking_call_may_come_before_or_after_a_blocking_one)
{
    open_comm(0, MPI_ERRORS_ARE_FATAL);
    for (int round = 0; round < 8; round++) {
        int one = 1, sum = 0, early = rank == round % size;
        MPI_Request request;
        if (!early)
            MPI_Barrier(comm);
        MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        if (early)
            MPI_Barrier(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(sum, size);
    }
    expect_sound_and_close();
}

// Those who wait ask a rank that is already further ahead than it remembers.
TEST(a_rank_far_ahead_is_no_disagreement)
{
    int one = 1, sum = 0;
    open_comm(0, MPI_ERRORS_ARE_FATAL);
    MPI_Reduce(&one, &sum, 0, MPI_INT, MPI_SUM, 0, comm);
    usleep(250000 * (rank > 2 ? 2 : rank));
    for (int i = 0; i < 40; i++) {
        MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, 0, comm);
        EXPECT(rank > 0 || sum == size);
    }
    expect_sound_and_close();
}

TEST(a_request_that_was_seen_complete_may_be_freed)
{
    int done = 0;
    MPI_Request request;
    open_comm(0, MPI_ERRORS_RETURN);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Ibarrier(comm, &request);
    if (rank == 0) {
        EXPECT_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
    }
    while (!done)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(MPI_Request_free(&request), MPI_SUCCESS);
    expect_sound_and_close();
}

TEST(a_refused_call_takes_no_turn)
{
    int counts[6] = {1, -1};
    open_comm(0, MPI_ERRORS_RETURN);
    for (form = 0; rank == 0 && form < FORMS; form++) {
        EXPECT_ERROR(IN_FORM(Bcast, bcast, in, 1, MPI_INT, size, comm), MPI_ERR_ROOT);
        EXPECT_ERROR(IN_FORM(Bcast, bcast, in, 1, MPI_INT, MPI_ROOT, comm), MPI_ERR_ROOT);
        EXPECT_ERROR(IN_FORM(Bcast, bcast, in, -1, MPI_INT, 0, comm), MPI_ERR_COUNT);
        EXPECT_ERROR(IN_FORM(Bcast, bcast, NULL, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER);
        EXPECT_ERROR(IN_FORM(Bcast, bcast, in, 1, MPI_DATATYPE_NULL, 0, comm), MPI_ERR_TYPE);
        EXPECT_ERROR(IN_FORM(Reduce, reduce, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, 1, comm), MPI_ERR_BUFFER);
        EXPECT_ERROR(IN_FORM(Allreduce, allreduce, out, in, 1, MPI_INT, MPI_REPLACE, comm), MPI_ERR_OP);
        EXPECT_ERROR(IN_FORM(Allreduce, allreduce, out, in, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP);
        EXPECT_ERROR(IN_FORM(Gatherv, gatherv, out, 1, MPI_INT, in, counts, counts, MPI_INT, 0, comm),
                     MPI_ERR_COUNT);
        EXPECT_ERROR(IN_FORM(Gatherv, gatherv, out, 1, MPI_INT, in, NULL, counts, MPI_INT, 0, comm),
                     MPI_ERR_ARG);
        EXPECT_ERROR(IN_FORM(Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm),
                     MPI_ERR_TOPOLOGY);
    }
    expect_sound_and_close();
}

// The blocks are too long to wait in shared memory, so their senders depend on the root.
TEST(a_root_that_gives_up_at_once_holds_no_sender_back)
{
    open_comm(8, MPI_ERRORS_RETURN);
    int code = MPI_Gather(out, rank == 0 ? LONG + 1 : LONG, MPI_INT, in, LONG, MPI_INT, 0, comm);
    if (rank == 0)
        EXPECT_ERROR(code, MPI_ERR_TRUNCATE);
    MPI_Barrier(MPI_COMM_WORLD);
    expect_sound_and_close();
}
