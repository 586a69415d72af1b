// Rank 0 prints the path that it took through every call whose outcome is open. Four ranks.
// The first argument says how it ends: "finish", "crash" or "differently".
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { SENDERS = 3, ROUNDS = 20, WAYS = 6 };

static void take_round(int way, int tag)
{
    MPI_Request requests[SENDERS];
    MPI_Status status;
    int senders[SENDERS], indices[SENDERS], polls = 0;
    for (int i = 0; way >= 3 && i < SENDERS; i++)
        MPI_Irecv(&senders[i], 1, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, &requests[i]);
    for (int left = SENDERS, count = 1; left > 0; left -= count, polls++) {
        indices[0] = 0;
        if (way == 1)
            MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &count, &status);
        if (way <= 1 && count)
            MPI_Recv(senders, 1, MPI_INT, way ? status.MPI_SOURCE : MPI_ANY_SOURCE, tag, WORLD, &status);
        if (way == 2) {
            MPI_Recv_init(senders, 1, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, requests);
            MPI_Start(requests);
            for (count = 0; !count; polls++)
                MPI_Test(requests, &count, &status);
            MPI_Request_free(requests);
        }
        if (way == 3)
            MPI_Waitany(SENDERS, requests, indices, &status);
        if (way == 4)
            MPI_Testany(SENDERS, requests, indices, &count, &status);
        if (way == 5)
            MPI_Testsome(SENDERS, requests, &count, indices, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++)
            printf("%d:%d:%d ", polls, indices[i], senders[indices[i]]);
    }
    puts("");
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm copy;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    for (int tag = 0; tag < ROUNDS; tag++) {
        MPI_Comm_dup(WORLD, &copy);
        MPI_Comm_free(&copy);
        if (rank == 0)
            take_round(tag % WAYS, tag);
        else
            MPI_Send(&rank, 1, MPI_INT, 0, tag, WORLD);
    }
    if (rank == 0 && strcmp(argv[1], "crash") == 0)
        raise(SIGKILL);
    if (rank == 0 && strcmp(argv[1], "differently") == 0)
        MPI_Iprobe(1, 0, WORLD, &rank, MPI_STATUS_IGNORE); // one more probe
    if (strcmp(argv[1], "crash") == 0)
        MPI_Barrier(WORLD);
    return MPI_Finalize();
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
