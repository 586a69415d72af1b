// ranks: 2 3
// Traffic that makes a transport cut, join and queue packets, in every size around its limits.
#include "check.h"

#include <unistd.h>

enum { MESSAGES = 48, LONGEST = 1 << 20 };

static unsigned char byte_of(int sender, int message, int index)
{
    return (unsigned char)(sender * 101 + message * 31 + index * 7 + (index >> 8));
}

static unsigned char *filled(int sender, int message, int bytes, int stride)
{
    unsigned char *data = calloc((size_t)bytes + 1, (size_t)stride);
    for (int i = 0; i < bytes; i++)
        data[(size_t)i * stride] = byte_of(sender, message, i);
    return data;
}

static void expect_filled(const unsigned char *data, int sender, int message, int bytes, int stride)
{
    for (int i = 0; i < bytes; i++)
        if (data[(size_t)i * stride] != byte_of(sender, message, i))
            fail_test(__LINE__, "byte %d of %d in message %d from rank %d is wrong", i, bytes, message,
                      sender);
    EXPECT_EQUAL(data[(size_t)bytes * stride], 0);
}

// The sender makes no further call until the receiver, having got all, has made a file.
TEST(a_burst_leaves_without_another_call)
{
    enum { COUNT = 12, INTS = 50 };
    char path[64];
    int process = (int)getpid(), data[COUNT][INTS] = {{0}};
    MPI_Request requests[COUNT];
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(path, sizeof path, "burst-%d", process);
    for (int i = 0; i < 2 && rank < 2; i++) // until the two are connected
        MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 1, NULL, 0, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++) {
            data[i][0] = i;
            MPI_Isend(data[i], i % 2 ? INTS : 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
        }
        while (unlink(path) != 0)
            usleep(1000);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        for (int i = 0; i < COUNT; i++) {
            MPI_Recv(data[i], INTS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(data[i][0], i);
        }
        fclose(fopen(path, "w"));
    }
}

TEST(messages_of_mixed_sizes_and_layouts_keep_their_order)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    uint64_t seed = 1;
    for (int distance = 1; distance < size; distance++) {
        int to = (rank + distance) % size, from = (rank + size - distance) % size, bytes[MESSAGES];
        unsigned char *out[MESSAGES];
        MPI_Request requests[MESSAGES];
        for (int i = 0; i < MESSAGES; i++) {
            int power = 1 << random_below(&seed, 21), stride = 1 + (i % 4 == 1);
            bytes[i] = power - (int)random_below(&seed, power < 200 ? power + 1 : 200);
            out[i] = filled(rank, i, bytes[i], stride);
            MPI_Isend(out[i], bytes[i], stride == 1 ? MPI_BYTE : spaced, to, 0, MPI_COMM_WORLD, &requests[i]);
        }
        for (int i = 0; i < MESSAGES; i++) {
            int stride = 1 + (i % 3 == 1);
            unsigned char *in = calloc((size_t)bytes[i] + 1, (size_t)stride);
            MPI_Recv(in, bytes[i], stride == 1 ? MPI_BYTE : spaced, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            expect_filled(in, from, i, bytes[i], stride);
            free(in);
        }
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < MESSAGES; i++)
            free(out[i]);
    }
    MPI_Type_free(&spaced);
}

TEST(long_messages_overlap_with_short_ones_between)
{
    enum { COUNT = 12 };
    unsigned char *data[COUNT];
    MPI_Request requests[COUNT];
    if (rank > 1)
        return;
    for (int i = 0; i < COUNT; i++) {
        int bytes = i % 3 ? 100000 + i : 30000;
        data[i] = rank == 0 ? filled(0, i, bytes, 1) : calloc((size_t)bytes + 1, 1);
        if (rank == 0)
            MPI_Isend(data[i], bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(data[i], bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        expect_filled(data[i], 0, i, i % 3 ? 100000 + i : 30000, 1);
        free(data[i]);
    }
}

TEST(a_burst_that_fills_the_buffers_arrives_whole)
{
    enum { COUNT = 4000, BYTES = 1500 };
    if (rank == 1)
        usleep(100000);
    for (int i = 0; i < COUNT && rank < 2; i++) {
        unsigned char *data = filled(0, i, rank == 0 ? BYTES - i % 7 : 0, 1), in[BYTES + 1] = {0};
        if (rank == 0) {
            MPI_Send(data, BYTES - i % 7, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect_filled(in, 0, i, BYTES - i % 7, 1);
        }
        free(data);
    }
}

TEST(what_follows_a_truncated_message_is_intact)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int bytes = 100; bytes <= LONGEST && rank < 2; bytes *= 7) {
        unsigned char *data = rank == 0 ? filled(0, 0, bytes, 1) : calloc((size_t)bytes + 1, 1);
        if (rank == 0) {
            MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            EXPECT_ERROR(MPI_Recv(data, bytes / 2, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                         MPI_ERR_TRUNCATE);
            EXPECT_EQUAL(data[bytes / 2], 0);
            MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect_filled(data, 0, 0, bytes, 1);
        }
        free(data);
    }
}
