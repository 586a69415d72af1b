// empty CALL EMPTY_RANK: a collective in shared memory for which one rank gives a count of 0, and the rest 1.
#define OWN_MAIN
#include "check.h"

int main(int argc, char **argv)
{
    int out[8] = {0}, in[8];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 10; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    int count = rank != strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "Bcast") == 0)
        MPI_Bcast(out, count, MPI_INT, 0, MPI_COMM_WORLD);
    if (strcmp(argv[1], "Gather") == 0)
        MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, 0, MPI_COMM_WORLD);
    if (strcmp(argv[1], "Reduce") == 0)
        MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (strcmp(argv[1], "Alltoall") == 0)
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
