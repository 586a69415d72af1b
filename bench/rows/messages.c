#include "row.h"

enum { WINDOW = 64, QUEUE = 1024 };

static void bounce(int count, MPI_Datatype type, int times)
{
    while (times--) {
        if (leads())
            MPI_Send(outgoing, count, type, partner(), 0, MPI_COMM_WORLD);
        MPI_Recv(incoming, count, type, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!leads())
            MPI_Send(outgoing, count, type, partner(), 0, MPI_COMM_WORLD);
    }
}

static void latency(int bytes, int times)
{
    bounce(bytes, MPI_BYTE, times);
}
ROW("latency-8B", latency, 8, 2)
ROW("latency-1K", latency, KB, 2)
ROW("latency-64K", latency, 64 * KB, 2)
ROW("latency-4M", latency, 4 * MB, 2)

// Every other double.
static void strided(int bytes, int times)
{
    MPI_Datatype type;
    MPI_Type_vector(bytes / (int)sizeof(double), 1, 2, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    bounce(1, type, times);
    MPI_Type_free(&type);
}
ROW("strided-64K", strided, 64 * KB, 2)

static MPI_Request requests[QUEUE];
static MPI_Status statuses[QUEUE];

// The receiver posts `count` receives and says so. With `reversed`, each message matches the last one posted.
static void burst(int count, int bytes, int reversed)
{
    for (int i = 0; i < count && !leads(); i++)
        MPI_Irecv(incoming + (long)i * bytes, bytes, MPI_BYTE, partner(), i, MPI_COMM_WORLD, &requests[i]);
    if (leads())
        MPI_Recv(incoming, 0, MPI_BYTE, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(outgoing, 0, MPI_BYTE, partner(), 0, MPI_COMM_WORLD);
    for (int i = 0; i < count && leads(); i++)
        MPI_Isend(outgoing + (long)i * bytes, bytes, MPI_BYTE, partner(), reversed ? count - 1 - i : i,
                  MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(count, requests, statuses);
}

static void stream(int bytes, int times)
{
    while (times--)
        burst(WINDOW, bytes, 0);
}
ROW("stream-8B", stream, 8, WINDOW)
ROW("stream-256K", stream, 256 * KB, WINDOW)

static void deep_queue(int bytes, int times)
{
    while (times--)
        burst(QUEUE, bytes, 1);
}
ROW("deep-queue-8B", deep_queue, 8, QUEUE)

static void ring(int bytes, int times)
{
    while (times--)
        MPI_Sendrecv(outgoing, bytes, MPI_BYTE, (rank + 1) % size, 0, incoming, bytes, MPI_BYTE,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
ROW("ring-8K", ring, 8 * KB, 1)
