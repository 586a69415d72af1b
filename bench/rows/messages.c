#include "row.h"

#include <stdlib.h>

enum { WINDOW = 64, QUEUE = 1024 };

static MPI_Request requests[QUEUE];
static MPI_Status statuses[QUEUE];

static void latency(int bytes, int times)
{
    while (times--) {
        for (int sends = leads(), turn = 0; turn < 2; sends = !sends, turn++) {
            if (sends) {
                write_data(outgoing, bytes, times);
                MPI_Send(outgoing, bytes, MPI_BYTE, partner(), 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(incoming, bytes, MPI_BYTE, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                check_data(incoming, bytes, times);
            }
        }
    }
}
ROW("latency-8B", latency, 8, 2)
ROW("latency-1K", latency, KB, 2)
ROW("latency-64K", latency, 64 * KB, 2)
ROW("latency-2M", latency, 2 * MB, 2)

// The receiver posts `count` receives and says so. With `reversed`, each message matches the last one posted.
static void burst(int count, int bytes, int reversed, double value)
{
    const long step = bytes / 8;
    if (leads()) {
        write_blocks(outgoing, count, bytes, value);
        MPI_Recv(incoming, 0, MPI_BYTE, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            MPI_Isend(outgoing + i * step, bytes, MPI_BYTE, partner(), reversed ? count - 1 - i : i,
                      MPI_COMM_WORLD, &requests[i]);
    } else {
        for (int i = 0; i < count; i++)
            MPI_Irecv(incoming + i * step, bytes, MPI_BYTE, partner(), i, MPI_COMM_WORLD, &requests[i]);
        MPI_Send(outgoing, 0, MPI_BYTE, partner(), 0, MPI_COMM_WORLD);
    }
    MPI_Waitall(count, requests, statuses);
    check_blocks(incoming, leads() ? 0 : count, bytes, value);
}

static void stream(int bytes, int times)
{
    while (times--)
        burst(WINDOW, bytes, 0, times);
}
ROW("stream-8B", stream, 8, WINDOW)
ROW("stream-40K", stream, 40 * KB, WINDOW)

static void deep_queue(int bytes, int times)
{
    while (times--)
        burst(QUEUE, bytes, 1, times);
}
ROW("deep-queue-8B", deep_queue, 8, QUEUE)

static void shift(int bytes, int times, int to, int from)
{
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Sendrecv(outgoing, bytes, MPI_BYTE, to, 0, incoming, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        check_data(incoming, bytes, times);
    }
}

static void ring(int bytes, int times)
{
    shift(bytes, times, next_rank(), previous_rank());
}
ROW("ring-8K", ring, 8 * KB, 1)
ROW("ring-150K", ring, 150 * KB, 1)
ROW("ring-700K", ring, 700 * KB, 1)

static void to_oneself(int bytes, int times)
{
    shift(bytes, times, rank, rank);
}
ROW("to-oneself-96B", to_oneself, 96, 1)

// Each rank has two neighbours, and the requests are persistent.
static void halo(int bytes, int times)
{
    const int neighbours[] = {previous_rank(), next_rank()};
    for (int side = 0; side < 2; side++) {
        long at = (long)side * bytes / 8;
        MPI_Recv_init(incoming + at, bytes, MPI_BYTE, neighbours[side], side, MPI_COMM_WORLD,
                      &requests[side]);
        MPI_Send_init(outgoing + at, bytes, MPI_BYTE, neighbours[side], !side, MPI_COMM_WORLD,
                      &requests[2 + side]);
    }
    while (times--) {
        write_blocks(outgoing, 2, bytes, times);
        MPI_Startall(4, requests);
        MPI_Waitall(4, requests, statuses);
        check_blocks(incoming, 2, bytes, times);
    }
    for (int i = 0; i < 4; i++)
        MPI_Request_free(&requests[i]);
}
ROW("persistent-halo-2K", halo, 2 * KB, 1)

static void synchronous_ring(int bytes, int times)
{
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Issend(outgoing, bytes, MPI_BYTE, next_rank(), 0, MPI_COMM_WORLD, requests);
        MPI_Recv(incoming, bytes, MPI_BYTE, previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        check_data(incoming, bytes, times);
    }
}
ROW("synchronous-48B", synchronous_ring, 48, 1)

// The receiver learns the length first, as in a program that sends serialised objects.
static void unknown_length(int bytes, int times)
{
    while (times--) {
        int length = 0;
        write_data(outgoing, bytes, times);
        MPI_Isend(outgoing, bytes, MPI_BYTE, next_rank(), 0, MPI_COMM_WORLD, requests);
        MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, statuses);
        MPI_Get_count(statuses, MPI_BYTE, &length);
        double *object = malloc((size_t)length);
        MPI_Recv(object, length, MPI_BYTE, statuses->MPI_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_data(object, bytes, times);
        free(object);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
}
ROW("probe-and-receive-3K", unknown_length, 3 * KB, 1)
