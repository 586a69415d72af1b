// mistakes NAME CALLS_BEFORE: two ranks that get a collective wrong, and then make a correct one.
#define OWN_MAIN
#include "check.h"

static int out[8], in[16];

// Rank 0 repeats an empty broadcast when rank 1 does something else.
static void break_a_row_of_empty_calls(int with_data)
{
    MPI_Request request;
    for (int turn = 0; turn < 4; turn++) {
        int odd = turn == 3 && rank == 1;
        if (odd && !with_data)
            MPI_Ibarrier(MPI_COMM_WORLD, &request);
        else
            MPI_Ibcast(out, odd, MPI_INT, with_data, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void make_mistake(const char *name)
{
    MPI_Comm copy;
    if (strstr(name, "returning"))
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strstr(name, "two_roots"))
        MPI_Bcast(out, 1, MPI_INT, rank, MPI_COMM_WORLD);
    // More calls than a rank remembers, or a wait that never ends, come before MPI_Finalize.
    for (int i = 0; i < 300 && strstr(name, "long_ago"); i++)
        MPI_Barrier(MPI_COMM_WORLD);
    if (strstr(name, "then_stuck"))
        MPI_Recv(in, 1, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (strstr(name, "two_leaves"))
        MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 1 - rank, MPI_COMM_WORLD);
    if (strcmp(name, "call") == 0 && rank == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(name, "call") == 0 && rank == 1)
        MPI_Bcast(in, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (strcmp(name, "operation") == 0)
        MPI_Allreduce(out, in, 1, MPI_INT, rank ? MPI_MIN : MPI_PROD, MPI_COMM_WORLD);
    if (strcmp(name, "size") == 0)
        MPI_Allreduce(out, in, rank ? 8 : 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (strcmp(name, "counts") == 0)
        MPI_Gatherv(out, 1 + 4 * rank, MPI_INT, in, (int[]){1, 3}, (int[]){0, 8}, MPI_INT, 0, MPI_COMM_WORLD);
    if (strcmp(name, "shares") == 0)
        MPI_Reduce_scatter(out, in, (int[]){1 + rank, 2 - rank}, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (strstr(name, "empty_then"))
        break_a_row_of_empty_calls(strstr(name, "data") != NULL);
    if (strcmp(name, "constructor") == 0 && rank == 0)
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int i = 0; i < 3 && strcmp(name, "spare_room") == 0; i++)
        MPI_Bcast(in, rank ? 7 : 2, MPI_INT, 0, MPI_COMM_WORLD);
    // Rank 0 expects a message from a rank that has written its data to a slot, and can no longer be asked.
    if (strcmp(name, "freed") == 0) {
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        for (int i = 0; i < 5; i++)
            MPI_Barrier(copy);
        if (rank == 1) {
            MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, 0, copy);
            MPI_Comm_free(&copy);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            MPI_Reduce_scatter_block(out, in, 1, MPI_INT, MPI_SUM, copy);
    }
    if (strcmp(name, "extra_call") == 0 && rank == 0)
        MPI_Bcast(out, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
        MPI_Barrier(MPI_COMM_WORLD);
    make_mistake(argv[1]);

    int value = rank == 0 ? 42 : -1;
    if (strcmp(argv[1], "extra_call") != 0) {
        MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
        printf("got %d\n", value);
        fflush(stdout);
    }
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    char text[MPI_MAX_ERROR_STRING];
    int code = MPI_Finalize(), length = 0;
    if (code != MPI_SUCCESS && MPI_Error_string(code, text, &length) == MPI_SUCCESS)
        fprintf(stderr, "%s\n", text);
    return code != MPI_SUCCESS;
}
