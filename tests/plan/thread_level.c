// Prints the thread level that MPI_Init provides.
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    int level;
    MPI_Init(NULL, NULL);
    MPI_Query_thread(&level);
    puts(level == MPI_THREAD_MULTIPLE ? "multiple" : level == MPI_THREAD_SINGLE ? "single" : "other");
    return MPI_Finalize();
}
