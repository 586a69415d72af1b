// A program with a mistake, to show Dunlin's report: every rank receives from the next before it sends.
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank = 0, size = 0, received = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Recv(&received, 1, MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&rank, 1, MPI_INT, (rank + size - 1) % size, 7, MPI_COMM_WORLD);
    return MPI_Finalize();
}
