// empty CALL EMPTY_RANK: a collective in shared memory for which one rank gives a count of 0, and the rest 1.
#define OWN_MAIN
#include "check.h"

#include <unistd.h>

enum { RANKS_MAX = 32 };
static int out[RANKS_MAX], in[RANKS_MAX];

// Only the others have room for a block from rank 0. In some turns it first hears them ask within its call.
static void late_alltoallv(int room)
{
    int zeros[RANKS_MAX] = {0}, rooms[RANKS_MAX] = {room};
    for (int turn = 0; turn < 16; turn++) {
        if (room == 0)
            usleep(20000);
        MPI_Alltoallv(out, zeros, zeros, MPI_INT, in, rooms, zeros, MPI_INT, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

// Rank 1 sends a block for which rank 0 has no room. Among so many ranks, rank 0 posts no receive for it.
static void unwanted_block(int count)
{
    int zeros[RANKS_MAX] = {0}, sent[RANKS_MAX] = {rank == 1 ? count : 0};
    MPI_Alltoallv(out, sent, zeros, MPI_INT, in, zeros, zeros, MPI_INT, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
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
    if (strcmp(argv[1], "Alltoallv") == 0)
        unwanted_block(count);
    if (strcmp(argv[1], "late_Alltoallv") == 0)
        late_alltoallv(count);
    MPI_Finalize();
    return 0;
}
