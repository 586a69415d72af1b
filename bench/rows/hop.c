#include "hop.h"

#include "row.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUND_TRIPS = 400, LOOKS_BEFORE_YIELDING = 1 << 16 };

static atomic_long *line;

void hop_start(void)
{
    const char *path = getenv("BENCH_HOP_FILE");
    if (!path || size != 2)
        return;
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *line) != 0)
        abort();
    line = mmap(NULL, sizeof *line, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (line == MAP_FAILED)
        abort();
    *line = 0;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void pass_on(void)
{
    static long round_trips;
    long mine = 2 * round_trips++ + rank;
    for (long looks = 1; atomic_load_explicit(line, memory_order_acquire) != mine; looks++)
        if (looks % LOOKS_BEFORE_YIELDING == 0)
            sched_yield();
    atomic_store_explicit(line, mine + 1, memory_order_release);
}

double hop_microseconds(void)
{
    if (!line)
        return 0;
    pass_on();
    pass_on();
    double start = MPI_Wtime();
    for (int i = 0; i < ROUND_TRIPS; i++)
        pass_on();
    return 1e6 * (MPI_Wtime() - start) / (2 * ROUND_TRIPS);
}
