// Mistakes that are named without any option. Two ranks.
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
static int rank, numbers[8];

__attribute__((noinline)) static void send_to(int destination)
{
    MPI_Send(numbers, 1, MPI_INT, destination, 5, WORLD); // the wrapper
    numbers[0]++;
}

int main(int argc, char **argv)
{
    MPI_Request request;
    MPI_Comm comm;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(argv[1], "bad_rank") == 0)
        send_to(2); // its caller
    if (strcmp(argv[1], "unfinished") == 0 && rank == 0)
        send_to(1);
    if (strcmp(argv[1], "unfinished") == 0 && rank == 1)
        MPI_Irecv(numbers, 1, MPI_INT, 0, 6, WORLD, &request);
    if (strcmp(argv[1], "types") == 0)
        MPI_Allreduce(numbers, numbers + 4, 1, rank ? MPI_DOUBLE : MPI_INT64_T, MPI_MAX, WORLD);
    if (strcmp(argv[1], "equivalent_types") == 0)
        MPI_Allreduce(numbers, numbers + 4, 1, rank ? MPI_LONG : MPI_UINT64_T, MPI_SUM, WORLD);
    if (strcmp(argv[1], "constructor") == 0 && rank == 0)
        MPI_Comm_dup(WORLD, &comm);
    if (strcmp(argv[1], "constructor") == 0 && rank == 1)
        MPI_Comm_split(WORLD, 0, 0, &comm);
    if (strcmp(argv[1], "fence") == 0) {
        MPI_Win_create(numbers, sizeof numbers, 1, MPI_INFO_NULL, WORLD, &window);
        for (int i = 0; i <= rank; i++)
            MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    }
    for (volatile char *byte = (char *)&comm; strcmp(argv[1], "stack_top") == 0;)
        (void)*byte++;
    return MPI_Finalize(); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}
