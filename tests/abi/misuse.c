// Makes the mistake that its argument names, under the fatal error handler.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "early") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Init(&argc, &argv);
    MPI_Comm comm, stale;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    if (strcmp(argv[1], "freed") == 0)
        MPI_Barrier(stale);
    if (strcmp(argv[1], "null") == 0)
        MPI_Barrier(comm);
    if (strcmp(argv[1], "load") == 0 && dlopen(argv[2], RTLD_NOW | RTLD_LOCAL))
        puts("loaded");
    return MPI_Finalize();
}
