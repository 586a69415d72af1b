// Writes and reads a block-distributed 3-D array of 256 MB in the folder that it is given, with one
// collective call each. Prints "NAME FIGURE" lines: milliseconds, and the most megabytes that the calls added
// to a rank. Nothing is flushed, so the times are the library's and the page cache's, and not the disk's.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { DIMENSIONS = 3, REPEATS = 3 };
static const int sizes[DIMENSIONS] = {512, 256, 256};
static int rank, size;

static MPI_Datatype own_block(int order)
{
    int grid[DIMENSIONS] = {0}, kinds[DIMENSIONS], arguments[DIMENSIONS];
    MPI_Dims_create(size, DIMENSIONS, grid);
    for (int i = 0; i < DIMENSIONS; i++) {
        kinds[i] = MPI_DISTRIBUTE_BLOCK;
        arguments[i] = MPI_DISTRIBUTE_DFLT_DARG;
    }
    MPI_Datatype block;
    MPI_Type_create_darray(size, rank, DIMENSIONS, sizes, kinds, arguments, grid, order, MPI_DOUBLE, &block);
    MPI_Type_commit(&block);
    return block;
}

static void print_largest(const char *name, const char *order, double figure)
{
    MPI_Allreduce(MPI_IN_PLACE, &figure, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s%s-%d %g\n", name, order, size, figure);
}

// From opening to closing.
static double time_access(const char *path, int writing, MPI_Datatype block, double *values, int count)
{
    MPI_File file;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    MPI_File_open(MPI_COMM_WORLD, path, writing ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, block, "native", MPI_INFO_NULL);
    if (writing)
        MPI_File_write_all(file, values, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    else
        MPI_File_read_all(file, values, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return 1e3 * (MPI_Wtime() - start);
}

static void fill(double *values, int count, double scale)
{
    for (int i = 0; i < count; i++)
        values[i] = scale * ((double)i * size + rank);
}

static void measure(const char *path, const char *order, MPI_Datatype block, double *values, int count)
{
    fill(values, count, 1);
    print_largest("write", order, time_access(path, 1, block, values, count));
    fill(values, count, -1);
    print_largest("read", order, time_access(path, 0, block, values, count));
    for (int i = 0; i < count; i++)
        if (values[i] != (double)i * size + rank)
            MPI_Abort(MPI_COMM_WORLD, 1);
    if (rank == 0)
        MPI_File_delete(path, MPI_INFO_NULL);
}

static double peak_megabytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    char path[4096];
    snprintf(path, sizeof path, "%s/array.dat", argc > 1 ? argv[1] : ".");

    // The process grid is longest in its first dimension: the slowest in C's order, and the fastest in
    // Fortran's.
    MPI_Datatype in_c = own_block(MPI_ORDER_C), in_fortran = own_block(MPI_ORDER_FORTRAN);
    int bytes = 0;
    MPI_Type_size(in_c, &bytes);
    int count = bytes / (int)sizeof(double);
    double *values = malloc((size_t)bytes);
    fill(values, count, 1);
    double before = peak_megabytes();
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        measure(path, "-c", in_c, values, count);
        measure(path, "-fortran", in_fortran, values, count);
    }
    print_largest("extra-MB", "", peak_megabytes() - before);
    free(values);
    MPI_Type_free(&in_c);
    MPI_Type_free(&in_fortran);
    MPI_Finalize();
    return 0;
}
