// Prints the job's size and the MPI library's name, from rank 0.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank = 0, size = 0, length = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_library_version(version, &length);
    if (rank == 0)
        printf("%d ranks on %s\n", size, version);
    MPI_Finalize();
    return 0;
}
