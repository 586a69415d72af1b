// Times messages from rank 0 to rank 1 against a plain copy within one device. An argument sets the longest.
#define OWN_MAIN
#include "gpu.h"

enum { REPEATS = 20, BATCHES = 5 };

struct pair {
    struct array *from, *to;
    int count;
};

static void copy_plainly(const struct pair *pair)
{
    if (rank != 0)
        return;
    CUDA(cuMemcpyAsync, (uintptr_t)pair->to->at, (uintptr_t)pair->from->at, (size_t)pair->count * sizeof(int),
         NULL);
    CUDA(cuStreamSynchronize, NULL);
}

// An empty reply says that it has arrived.
static void send_message(const struct pair *pair)
{
    if (rank == 0) {
        MPI_Send(pair->from->at, pair->count, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(pair->to->at, pair->count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
}

// Of the best batch.
static double microseconds(void (*move)(const struct pair *), struct pair pair)
{
    double best = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int i = 0; i < REPEATS; i++)
            move(&pair);
        double each = (MPI_Wtime() - start) * 1e6 / REPEATS;
        best = batch == 0 || each < best ? each : best;
    }
    return best;
}

static double microseconds_into(enum memory memory, struct array *source)
{
    struct array target = array_new(memory, source->count, 1 + rank);
    double time = microseconds(send_message, (struct pair){source, &target, (int)source->count});
    array_expect(&target, 0, target.count, 1);
    ARRAY_END(&target);
    return time;
}

static void print_row(int count)
{
    struct array source = array_new(DEVICE, (size_t)count, 1), host = array_new(HOST, (size_t)count, 1);
    struct array target = array_new(DEVICE, (size_t)count, 2);
    double plain = microseconds(copy_plainly, (struct pair){&source, &target, count});
    double direct = microseconds(send_message, (struct pair){&source, &target, count});
    array_expect(&target, 0, (size_t)count, 1);
    expect_array(__LINE__, &target);
    double down = microseconds(send_message, (struct pair){&source, &host, count});
    double up = microseconds(send_message, (struct pair){&host, &target, count});
    double pooled = microseconds_into(POOLED, &source), virtual = microseconds_into(VIRTUAL, &source);
    if (rank == 0)
        printf("%10zu %12.1f %12.1f %12.1f %12.1f %20.2f %16.1f %16.1f\n", (size_t)count * sizeof(int), plain,
               direct, down, up, plain / direct, pooled, virtual);
    ARRAY_END(&source);
    ARRAY_END(&host);
    ARRAY_END(&target);
}

int main(int argc, char **argv)
{
    long longest = argc > 1 ? strtol(argv[1], NULL, 10) : 64 << 20;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT_EQUAL(size, 2);
    if (rank == 0)
        printf("%10s %12s %12s %12s %12s %20s %16s %16s\n", "bytes", "plain, us", "GPU to GPU", "GPU to host",
               "host to GPU", "plain / GPU to GPU", "to pool", "to virtual");
    for (long bytes = 4; bytes <= longest; bytes *= 16)
        print_row((int)(bytes / 4));
    MPI_Finalize();
    return 0;
}
