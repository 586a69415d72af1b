// Times the rows whose names match the arguments, and prints a line for each batch: the name, the
// microseconds, and those of a hop before and after.
#include "hop.h"
#include "row.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_MAX = 256, BATCHES = 5 };
static const double batch_seconds = 0.01;

int rank, size;
char *outgoing, *incoming;
static struct row rows[ROWS_MAX];
static int row_count;

void row_add(struct row row)
{
    if (row_count == ROWS_MAX)
        abort();
    rows[row_count++] = row;
}

static double time_slowest_rank(const struct row *row, int times)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    row->run(row->amount, times);
    MPI_Barrier(MPI_COMM_WORLD); // or ranks that share a core would each time only their own turn
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void measure(const struct row *row)
{
    int times = 1;
    time_slowest_rank(row, times); // makes the connections
    while (time_slowest_rank(row, times) < batch_seconds)
        times *= 2;
    for (int batch = 0; batch < BATCHES; batch++) {
        double before = hop_microseconds(), seconds = time_slowest_rank(row, times),
               after = hop_microseconds();
        if (rank == 0)
            printf("%s %g %g %g\n", row->name, 1e6 * seconds / times / row->operations, before, after);
    }
    fflush(stdout);
}

static char *touched_buffer(void)
{
    char *buffer = aligned_alloc(4096, BUFFER_BYTES);
    if (!buffer)
        abort();
    return memset(buffer, 0, BUFFER_BYTES);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hop_start();
    outgoing = touched_buffer();
    incoming = touched_buffer();
    for (int i = 0; i < row_count; i++) {
        int chosen = argc == 1;
        for (int argument = 1; argument < argc; argument++)
            chosen |= fnmatch(argv[argument], rows[i].name, FNM_EXTMATCH) == 0;
        if (chosen)
            measure(&rows[i]);
    }
    MPI_Finalize();
    return 0;
}
