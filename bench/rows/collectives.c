#include "row.h"

static void barrier(int bytes, int times)
{
    (void)bytes;
    while (times--)
        MPI_Barrier(MPI_COMM_WORLD);
}
ROW("barrier", barrier, 0, 1)

// The root moves on each time, so that one rank cannot run ahead of the others.
static void bcast(int bytes, int times)
{
    while (times--)
        MPI_Bcast(incoming, bytes, MPI_BYTE, times % size, MPI_COMM_WORLD);
}
ROW("bcast-8B", bcast, 8, 1)
ROW("bcast-1M", bcast, MB, 1)

static void reduce(int bytes, int times)
{
    while (times--)
        MPI_Reduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, times % size, MPI_COMM_WORLD);
}
ROW("reduce-64K", reduce, 64 * KB, 1)

static void allreduce(int bytes, int times)
{
    while (times--)
        MPI_Allreduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}
ROW("allreduce-8B", allreduce, 8, 1)
ROW("allreduce-1M", allreduce, MB, 1)

// As a program finds each rank's offset and then the total, which also keeps the first rank from running
// ahead.
static void scan(int bytes, int times)
{
    while (times--) {
        MPI_Scan(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        MPI_Bcast(incoming, bytes, MPI_BYTE, size - 1, MPI_COMM_WORLD);
    }
}
ROW("scan-and-total-8B", scan, 8, 1)

static void iallreduce(int bytes, int times)
{
    while (times--) {
        MPI_Request request;
        MPI_Iallreduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}
ROW("iallreduce-8B", iallreduce, 8, 1)

// For these two, the bytes are one rank's block.
static void allgather(int bytes, int times)
{
    while (times--)
        MPI_Allgather(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, MPI_COMM_WORLD);
}
ROW("allgather-8K", allgather, 8 * KB, 1)

static void alltoall(int bytes, int times)
{
    while (times--)
        MPI_Alltoall(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, MPI_COMM_WORLD);
}
ROW("alltoall-8B", alltoall, 8, 1)
ROW("alltoall-64K", alltoall, 64 * KB, 1)

static void split(int colours, int times)
{
    while (times--) {
        MPI_Comm part;
        MPI_Comm_split(MPI_COMM_WORLD, rank % colours, -rank, &part);
        MPI_Comm_free(&part);
    }
}
ROW("comm-split", split, 2, 1)
