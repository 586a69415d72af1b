// rows SECONDS PATTERN... [-ROW...]
//
// Times the rows that match a pattern, except those named after a dash. It prints a line as each begins, and
// one for each batch: the name, the microseconds, and those of a hop before and after. A row that takes more
// than SECONDS ends the job.
#include "hop.h"
#include "row.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS_MAX = 256, BATCHES = 3, DOUBLES_IN_LINE = 8 };
static const double batch_seconds = 0.005;

int rank, size;
double *outgoing, *incoming;
static struct row rows[ROWS_MAX];
static int row_count;

void row_add(struct row row)
{
    if (row_count == ROWS_MAX)
        abort();
    rows[row_count++] = row;
}

void require(int is_right)
{
    if (is_right)
        return;
    fprintf(stderr, "rank %d got a wrong result\n", rank);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

void write_blocks(double *data, int blocks, int bytes_each, double value)
{
    for (int count = bytes_each / 8; blocks-- > 0; data += count)
        for (int i = 0; i < count; i += DOUBLES_IN_LINE)
            data[i] = value;
}

void check_blocks(const double *data, int blocks, int bytes_each, double value)
{
    for (int count = bytes_each / 8; blocks-- > 0; data += count)
        for (int i = 0; i < count; i += DOUBLES_IN_LINE)
            if (data[i] != value)
                require(0);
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

// The first run makes the connections, and is not judged.
static int times_in_a_batch(const struct row *row)
{
    time_slowest_rank(row, 1);
    for (int times = 1;; times *= 4) {
        double seconds = time_slowest_rank(row, times);
        if (seconds >= batch_seconds / 4)
            return 1 + (int)(times * batch_seconds / seconds);
    }
}

static void measure(const struct row *row)
{
    if (rank == 0)
        printf("begins %s\n", row->name);
    fflush(stdout);
    int times = times_in_a_batch(row);
    for (int batch = 0; batch < BATCHES; batch++) {
        double before = hop_microseconds(), seconds = time_slowest_rank(row, times),
               after = hop_microseconds();
        if (rank == 0)
            printf("%s %g %g %g\n", row->name, 1e6 * seconds / times / row->operations, before, after);
    }
    fflush(stdout);
}

static double *touched_buffer(void)
{
    double *buffer = calloc(BUFFER_BYTES, 1);
    if (!buffer)
        abort();
    write_data(buffer, BUFFER_BYTES, 0);
    return buffer;
}

static int is_chosen(const char *name, char **words)
{
    int chosen = 0;
    for (; *words; words++) {
        if (**words == '-' && strcmp(*words + 1, name) == 0)
            return 0;
        chosen |= fnmatch(*words, name, FNM_EXTMATCH) == 0;
    }
    return chosen;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 3 || size % 2) {
        fputs("usage: mpirun -n EVEN rows SECONDS PATTERN... [-ROW...]\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    hop_start();
    outgoing = touched_buffer();
    incoming = touched_buffer();
    for (int i = 0; i < row_count; i++) {
        alarm((unsigned)strtoul(argv[1], NULL, 10));
        if (is_chosen(rows[i].name, argv + 2))
            measure(&rows[i]);
    }
    alarm(0);
    MPI_Finalize();
    return 0;
}
