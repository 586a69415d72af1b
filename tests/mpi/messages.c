// ranks: 1 2 9
// Point-to-point messages: sizes, order, matching and modes. Each rank sends to the next round a ring.
#include "check.h"

enum { LONGEST = 1 << 20, GUARD = 0xee };
static unsigned char out[2 * LONGEST], in[2 * LONGEST + 1];

// Around every limit of the protocols: the slot, the record, the eager size and the ring.
static const int lengths[] = {0,   1,    3,     8,     24,    25,    40,    41,     63,     257,
                              999, 4096, 16384, 16385, 65535, 65536, 65537, 300001, LONGEST};
enum { LENGTHS = sizeof lengths / sizeof *lengths };

static unsigned char pattern(int sender, int length, int i)
{
    return (unsigned char)(sender * 31 + length + i * 7 + (i >> 8) + (i >> 16));
}

static void prepare(int length, int stride)
{
    for (int i = 0; i < length; i++)
        out[(size_t)i * stride] = pattern(rank, length, i);
    memset(in, GUARD, 2 * (size_t)length + 1);
}

static void expect_arrived(const MPI_Status *status, int length, int stride)
{
    int count = -1;
    MPI_Get_count(status, MPI_BYTE, &count);
    EXPECT_EQUAL(count, length);
    EXPECT_EQUAL(status->MPI_SOURCE, PREVIOUS);
    for (int i = 0, sender = PREVIOUS; i < length; i++) {
        EXPECT(in[(size_t)i * stride] == pattern(sender, length, i));
        EXPECT(stride == 1 || in[(size_t)i * stride + 1] == GUARD);
    }
    EXPECT_EQUAL(in[(size_t)length * stride], GUARD);
}

TEST(every_length_arrives_whether_the_receive_is_early_or_late)
{
    for (int i = 0; i < 2 * LENGTHS; i++) {
        int length = lengths[i / 2];
        MPI_Request requests[2];
        MPI_Status statuses[2];
        prepare(length, 1);
        if (i % 2) {
            MPI_Irecv(in, LONGEST, MPI_BYTE, PREVIOUS, i, WORLD, &requests[0]);
            MPI_Barrier(WORLD);
        }
        MPI_Isend(out, length, MPI_BYTE, NEXT, i, WORLD, &requests[1]);
        if (i % 2 == 0) {
            MPI_Probe(PREVIOUS, i, WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(in, LONGEST, MPI_BYTE, PREVIOUS, i, WORLD, &requests[0]);
        }
        MPI_Waitall(2, requests, statuses);
        expect_arrived(&statuses[0], length, 1);
        EXPECT_EQUAL(statuses[0].MPI_TAG, i);
    }
}

TEST(either_side_may_be_noncontiguous)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < 3 * (LENGTHS - 1); i++) {
        int length = lengths[i / 3], send_stride = i % 3 ? 2 : 1, receive_stride = i % 3 == 1 ? 1 : 2;
        MPI_Request request;
        MPI_Status status;
        prepare(length, send_stride);
        MPI_Irecv(in, length, receive_stride == 2 ? spaced : MPI_BYTE, PREVIOUS, 0, WORLD, &request);
        MPI_Send(out, length, send_stride == 2 ? spaced : MPI_BYTE, NEXT, 0, WORLD);
        MPI_Wait(&request, &status);
        expect_arrived(&status, length, receive_stride);
    }
    MPI_Type_free(&spaced);
}

TEST(a_standard_send_of_64_kb_needs_no_receive)
{
    enum { MESSAGES = 12, LENGTH = 65536 };
    MPI_Status status;
    prepare(LENGTH, 1);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Send(out, LENGTH, MPI_BYTE, NEXT, i, WORLD);
    for (int i = MESSAGES - 1; i >= 0; i--) {
        MPI_Recv(in, LENGTH, MPI_BYTE, PREVIOUS, i, WORLD, &status);
        expect_arrived(&status, LENGTH, 1);
    }
}

TEST(a_synchronous_send_waits_for_its_receive)
{
    MPI_Request request;
    int done = 0, got = -1;
    MPI_Issend(&rank, 1, MPI_INT, NEXT, 0, WORLD, &request);
    MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    EXPECT(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&got, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(got, PREVIOUS);
}

TEST(truncation_fills_the_buffer_and_names_both_sizes)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 1; i < LENGTHS; i++) {
        int length = lengths[i], room = length / 2;
        char sizes[64];
        MPI_Request request;
        prepare(length, 1);
        MPI_Isend(out, length, MPI_BYTE, NEXT, 0, WORLD, &request);
        int code = MPI_Recv(in, room, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        snprintf(sizes, sizeof sizes, "sent %d bytes", length);
        expect_message(code, MPI_ERR_TRUNCATE, sizes);
        snprintf(sizes, sizeof sizes, "holds %d", room);
        expect_message(code, MPI_ERR_TRUNCATE, sizes);
        EXPECT(room == 0 || in[room - 1] == pattern(PREVIOUS, length, room - 1));
        EXPECT_EQUAL(in[room], GUARD);
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    }
}

enum { DEPTH = 600, TAGS = 150 };

// The standard's rule, worked by brute force: each receive in turn takes the oldest message that fits it.
static void model_matching(const int *sent_tags, const int *wanted_tags, int *taken_by)
{
    char taken[DEPTH] = {0};
    for (int receive = 0; receive < DEPTH; receive++) {
        int message = 0;
        while (message < DEPTH && (taken[message] || (wanted_tags[receive] != MPI_ANY_TAG &&
                                                      wanted_tags[receive] != sent_tags[message])))
            message++;
        taken_by[receive] = message < DEPTH ? message : -1;
        if (message < DEPTH)
            taken[message] = 1;
    }
}

TEST(deep_queues_match_in_order_among_wildcards)
{
    uint64_t seed = 7;
    for (int round = 0; round < 6; round++) {
        static int sent_tags[DEPTH], wanted_tags[DEPTH], taken_by[DEPTH], got[DEPTH];
        static MPI_Request requests[DEPTH];
        int receives_first = round % 2, left = DEPTH;
        for (int i = 0; i < DEPTH; i++) {
            sent_tags[i] = (int)random_below(&seed, TAGS);
            wanted_tags[i] = random_below(&seed, 10) ? (int)random_below(&seed, TAGS) : MPI_ANY_TAG;
            got[i] = -1;
        }
        model_matching(sent_tags, wanted_tags, taken_by);
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        for (int phase = 0; phase < 2; phase++) {
            for (int i = 0; i < DEPTH; i++) {
                if (phase == receives_first)
                    MPI_Send(&i, 1, MPI_INT, NEXT, sent_tags[i], comm);
                else
                    MPI_Irecv(&got[i], 1, MPI_INT, i % 3 ? PREVIOUS : MPI_ANY_SOURCE, wanted_tags[i], comm,
                              &requests[i]);
            }
            MPI_Barrier(WORLD);
        }
        for (int i = DEPTH - 1; i >= 0; i--) {
            if (taken_by[i] < 0)
                MPI_Cancel(&requests[i]);
            left -= taken_by[i] >= 0;
        }
        MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < DEPTH; i++)
            EXPECT_EQUAL(got[i], taken_by[i]);
        while (left-- > 0)
            MPI_Recv(got, 1, MPI_INT, PREVIOUS, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
    }
}

// More senders than a rank has rings, and more messages than a ring has slots.
TEST(many_senders_keep_their_own_order)
{
    enum { MESSAGES = 1500, INTS = 5000 };
    static int data[INTS];
    int *next = calloc((size_t)size, sizeof *next);
    for (int i = 0; rank > 0 && i < MESSAGES; i++) {
        data[0] = data[INTS - 1] = i;
        MPI_Send(data, i % 50 ? 1 : INTS, MPI_INT, 0, 0, WORLD);
    }
    for (int i = 0; rank == 0 && i < (size - 1) * MESSAGES; i++) {
        MPI_Status status;
        MPI_Recv(data, INTS, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        int wanted = next[status.MPI_SOURCE]++;
        EXPECT_EQUAL(data[wanted % 50 ? 0 : INTS - 1], wanted);
    }
    free(next);
}

TEST(a_matched_probe_hides_its_message_from_other_receives)
{
    for (int length = 8; length <= LONGEST; length *= 128) {
        MPI_Request request;
        MPI_Message message;
        MPI_Status status;
        int found = 1;
        prepare(length, 1);
        MPI_Isend(out, length, MPI_BYTE, NEXT, 3, WORLD, &request);
        MPI_Mprobe(PREVIOUS, MPI_ANY_TAG, WORLD, &message, &status);
        EXPECT_EQUAL(status.MPI_TAG, 3);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        EXPECT(!found);
        MPI_Mrecv(in, length, MPI_BYTE, &message, &status);
        EXPECT(message == MPI_MESSAGE_NULL);
        expect_arrived(&status, length, 1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
}

TEST(an_exchange_may_replace_its_buffer)
{
    for (int i = 0; i < 2 * LENGTHS; i++) {
        int length = lengths[i / 2];
        MPI_Request request;
        MPI_Status status;
        prepare(length, 1);
        memcpy(in, out, (size_t)length);
        if (i % 2) {
            MPI_Sendrecv_replace(in, length, MPI_BYTE, NEXT, 0, PREVIOUS, 0, WORLD, &status);
        } else {
            MPI_Isendrecv_replace(in, length, MPI_BYTE, NEXT, 0, PREVIOUS, 0, WORLD, &request);
            MPI_Wait(&request, &status);
        }
        expect_arrived(&status, length, 1);
    }
}

TEST(a_replaced_buffer_keeps_its_gaps_and_what_a_shorter_message_leaves)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int count = 4; count < 1 << 19 && rank < size / 2 * 2; count *= 8) {
        int *data = malloc(2 * sizeof *data * (size_t)count), partner = rank ^ 1;
        for (int i = 0; i < 2 * count; i++)
            data[i] = rank % 2 ? i : -i;
        if (rank % 2) {
            MPI_Sendrecv_replace(data, count, spaced, partner, 0, partner, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Send(data, count / 2, spaced, partner, 0, WORLD);
            MPI_Recv(data, count, spaced, partner, 0, WORLD, MPI_STATUS_IGNORE);
        }
        for (int i = 0; i < 2 * count; i++)
            EXPECT_EQUAL(data[i], rank % 2 ? (i % 2 || i >= count ? i : -i) : (i % 2 ? -i : i));
        free(data);
    }
    MPI_Type_free(&spaced);
}

TEST(a_buffered_send_frees_its_data_at_once_and_is_limited_by_the_buffer)
{
    enum { LENGTH = 200000, ROOM = LENGTH + MPI_BSEND_OVERHEAD };
    static char room[ROOM];
    void *detached = NULL;
    int bytes = 0;
    MPI_Status status;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Bsend(out, 1, MPI_BYTE, NEXT, 0, WORLD), MPI_ERR_BUFFER);
    MPI_Buffer_attach(room, ROOM);
    prepare(LENGTH, 1);
    EXPECT_ERROR(MPI_Bsend(out, LENGTH, MPI_BYTE, NEXT, 0, WORLD), MPI_SUCCESS);
    memset(out, 0, LENGTH);
    EXPECT_ERROR(MPI_Bsend(out, LENGTH, MPI_BYTE, NEXT, 0, WORLD), MPI_ERR_BUFFER);
    MPI_Barrier(WORLD);
    MPI_Recv(in, LENGTH, MPI_BYTE, PREVIOUS, 0, WORLD, &status);
    expect_arrived(&status, LENGTH, 1);
    MPI_Buffer_detach(&detached, &bytes);
    EXPECT(detached == room && bytes == ROOM);
}

TEST(a_flush_of_an_automatic_buffer_waits_for_the_receives)
{
    MPI_Request flush;
    MPI_Status status;
    void *detached = NULL;
    int done = 1, bytes = 0;
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    prepare(LONGEST, 1);
    for (int i = 0; i < 2; i++)
        MPI_Bsend(out, LONGEST, MPI_BYTE, NEXT, 0, WORLD);
    MPI_Comm_iflush_buffer(WORLD, &flush);
    MPI_Test(&flush, &done, MPI_STATUS_IGNORE);
    EXPECT(!done);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 2; i++)
        MPI_Recv(in, LONGEST, MPI_BYTE, PREVIOUS, 0, WORLD, &status);
    expect_arrived(&status, LONGEST, 1);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer(WORLD, &detached, &bytes);
    EXPECT(detached == MPI_BUFFER_AUTOMATIC);
}

TEST(an_empty_message_needs_no_datatype)
{
    MPI_Status status;
    MPI_Send(NULL, 0, MPI_DATATYPE_NULL, NEXT, 5, WORLD);
    MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, PREVIOUS, MPI_ANY_TAG, WORLD, &status);
    EXPECT_EQUAL(status.MPI_TAG, 5);
}

TEST(bad_arguments_get_their_own_classes)
{
    MPI_Datatype uncommitted;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    EXPECT_ERROR(MPI_Send(out, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Send(out, 1, uncommitted, 0, 0, WORLD), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Recv(in, 1, MPI_INT, size, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Recv(in, 1, MPI_INT, 0, -99, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG);
    MPI_Type_free(&uncommitted);
}

static int exchange_with_self(int value)
{
    int room[2] = {-1, -1}, count = -1;
    MPI_Status status;
    MPI_Sendrecv(&value, 1, MPI_INT, rank, 7, room, 2, MPI_INT, rank, 7, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(count == 1 && status.MPI_SOURCE == rank && status.MPI_TAG == 7 && room[1] == -1);
    return room[0];
}

TEST(an_exchange_with_oneself_overtakes_no_earlier_message)
{
    const int earlier = 3;
    int got = 0;
    MPI_Request request;
    EXPECT_EQUAL(exchange_with_self(1), 1);
    EXPECT_EQUAL(exchange_with_self(2), 2);
    MPI_Isend(&earlier, 1, MPI_INT, rank, 7, WORLD, &request);
    EXPECT_EQUAL(exchange_with_self(4), earlier);
    MPI_Recv(&got, 1, MPI_INT, rank, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(got, 4);
}
