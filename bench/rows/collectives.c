// Where each rank has a block, the bytes are one block's.
#include "row.h"

enum { RANKS_MAX = 256, IN_FLIGHT = 6 };

static void barrier(int bytes, int times)
{
    (void)bytes;
    while (times--)
        MPI_Barrier(MPI_COMM_WORLD);
}
ROW("barrier", barrier, 0, 1)

static void bcast_from(int root, int bytes, double value)
{
    write_data(incoming, rank == root ? bytes : 0, value);
    MPI_Bcast(incoming, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    check_data(incoming, bytes, value);
}

// The root moves on each time, so that one rank cannot run ahead of the others.
static void bcast(int bytes, int times)
{
    while (times--)
        bcast_from(times % size, bytes, times);
}
ROW("bcast-8B", bcast, 8, 1)
ROW("bcast-1M", bcast, MB, 1)

static void bcast_stream(int bytes, int times)
{
    while (times--)
        bcast_from(0, bytes, times);
}
ROW("bcast-stream-120B", bcast_stream, 120, 1)

static void reduce_to(int root, int bytes, double value)
{
    write_data(outgoing, bytes, value);
    MPI_Reduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
    check_data(incoming, rank == root ? bytes : 0, value * size);
}

static void reduce(int bytes, int times)
{
    while (times--)
        reduce_to(times % size, bytes, times);
}
ROW("reduce-64K", reduce, 64 * KB, 1)

static void reduce_stream(int bytes, int times)
{
    while (times--)
        reduce_to(0, bytes, times);
}
ROW("reduce-stream-24B", reduce_stream, 24, 1)

static void sum_with(MPI_Op op, int bytes, int times)
{
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Allreduce(outgoing, incoming, bytes / 8, MPI_DOUBLE, op, MPI_COMM_WORLD);
        check_data(incoming, bytes, (double)times * size);
    }
}

static void allreduce(int bytes, int times)
{
    sum_with(MPI_SUM, bytes, times);
}
ROW("allreduce-8B", allreduce, 8, 1)
ROW("allreduce-5K", allreduce, 5 * KB, 1)
ROW("allreduce-600K", allreduce, 600 * KB, 1)

// NOLINTNEXTLINE(readability-non-const-parameter): it is an MPI_User_function
static void add_doubles(void *terms, void *sums, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)sums)[i] += ((const double *)terms)[i];
}

static void own_operation(int bytes, int times)
{
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(add_doubles, 1, &op);
    sum_with(op, bytes, times);
    MPI_Op_free(&op);
}
ROW("own-operation-80B", own_operation, 80, 1)

static void minloc(int unused, int times)
{
    (void)unused;
    while (times--) {
        struct {
            double value;
            int rank;
        } least = {rank != times % size, rank};
        MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
        require(least.rank == times % size);
    }
}
ROW("minloc", minloc, 0, 1)

static void scan(int bytes, int times)
{
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Scan(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        check_data(incoming, bytes, (double)times * (rank + 1));
    }
}
ROW("scan-16B", scan, 16, 1)

static void start_sums(int count, int bytes, int times)
{
    MPI_Request requests[IN_FLIGHT];
    MPI_Status statuses[IN_FLIGHT];
    while (times--) {
        for (long i = 0, step = bytes / 8; i < count; i++) {
            write_data(outgoing + i * step, bytes, times);
            MPI_Iallreduce(outgoing + i * step, incoming + i * step, bytes / 8, MPI_DOUBLE, MPI_SUM,
                           MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(count, requests, statuses);
        check_blocks(incoming, count, bytes, (double)times * size);
    }
}

static void iallreduce(int bytes, int times)
{
    start_sums(1, bytes, times);
}
ROW("iallreduce-8B", iallreduce, 8, 1)

static void iallreduces(int bytes, int times)
{
    start_sums(IN_FLIGHT, bytes, times);
}
ROW("six-iallreduces-80K", iallreduces, 80 * KB, IN_FLIGHT)

static void reduce_scatter(int bytes, int times)
{
    while (times--) {
        write_blocks(outgoing, size, bytes, times);
        MPI_Reduce_scatter_block(outgoing, incoming, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        check_data(incoming, bytes, (double)times * size);
    }
}
ROW("reduce-scatter-6K", reduce_scatter, 6 * KB, 1)

static void allgather(int bytes, int times)
{
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Allgather(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, MPI_COMM_WORLD);
        check_blocks(incoming, size, bytes, times);
    }
}
ROW("allgather-8K", allgather, 8 * KB, 1)

static void alltoall(int bytes, int times)
{
    while (times--) {
        write_blocks(outgoing, size, bytes, times);
        MPI_Alltoall(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, MPI_COMM_WORLD);
        check_blocks(incoming, size, bytes, times);
    }
}
ROW("alltoall-8B", alltoall, 8, 1)
ROW("alltoall-64K", alltoall, 64 * KB, 1)

// The block between two ranks has from a half to the whole of `bytes`, and each has room for the whole.
struct uneven {
    int bytes[RANKS_MAX], starts[RANKS_MAX];
};

static void make_uneven(struct uneven *blocks, int from, int bytes)
{
    require(size <= RANKS_MAX);
    for (int to = 0; to < size; to++) {
        blocks->bytes[to] = bytes / 8 * (8 - (from + to) % 5);
        blocks->starts[to] = to * bytes;
    }
}

static void check_uneven(const struct uneven *blocks, double value)
{
    for (int i = 0; i < size; i++)
        check_data(incoming + blocks->starts[i] / 8, blocks->bytes[i], value);
}

static void alltoallv(int bytes, int times)
{
    struct uneven blocks;
    make_uneven(&blocks, rank, bytes);
    while (times--) {
        write_blocks(outgoing, size, bytes, times);
        MPI_Alltoallv(outgoing, blocks.bytes, blocks.starts, MPI_BYTE, incoming, blocks.bytes, blocks.starts,
                      MPI_BYTE, MPI_COMM_WORLD);
        check_uneven(&blocks, times);
    }
}
ROW("alltoallv-640B", alltoallv, 640, 1)
ROW("alltoallv-20K", alltoallv, 20 * KB, 1)

static void gatherv(int bytes, int times)
{
    struct uneven blocks;
    make_uneven(&blocks, 0, bytes);
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Gatherv(outgoing, blocks.bytes[rank], MPI_BYTE, incoming, blocks.bytes, blocks.starts, MPI_BYTE,
                    times % size, MPI_COMM_WORLD);
        if (rank == times % size)
            check_uneven(&blocks, times);
    }
}
ROW("gatherv-3K", gatherv, 3 * KB, 1)

static void neighbours(int bytes, int times)
{
    static MPI_Comm ring = MPI_COMM_NULL;
    if (ring == MPI_COMM_NULL)
        MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
    while (times--) {
        write_blocks(outgoing, 2, bytes, times);
        MPI_Neighbor_alltoall(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, ring);
        check_blocks(incoming, 2, bytes, times);
    }
}
ROW("neighbours-5K", neighbours, 5 * KB, 1)

// The new communicator is used once.
static void split(int colours, int times)
{
    while (times--) {
        MPI_Comm part = MPI_COMM_NULL;
        int members = 1;
        MPI_Comm_split(MPI_COMM_WORLD, rank / 2 % colours, -rank, &part);
        MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, part);
        require(members >= 2);
        MPI_Comm_free(&part);
    }
}
ROW("comm-split", split, 2, 1)
