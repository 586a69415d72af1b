// The least job there is. With an argument it also does an Alltoall, and prints the largest Pss of a rank in
// KB.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long own_pss(void)
{
    char line[256];
    long kilobytes = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (!file)
        abort();
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Pss:", 4) == 0)
            kilobytes = strtol(line + 4, NULL, 10);
    fclose(file);
    return kilobytes;
}

static void report_memory(int block_bytes)
{
    int rank = 0, size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    size_t bytes = (size_t)size * (size_t)block_bytes;
    char *buffers = calloc(2, bytes);
    MPI_Alltoall(buffers, block_bytes, MPI_BYTE, buffers + bytes, block_bytes, MPI_BYTE, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    long own = own_pss(), largest = 0;
    MPI_Allreduce(&own, &largest, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld\n", largest);
    free(buffers);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc > 1)
        report_memory((int)strtol(argv[1], NULL, 10));
    MPI_Finalize();
    return 0;
}
