// Starting and ending MPI, and mistakes that end it, for test_lifecycle.py.
#include "scenarios.h"

#include <unistd.h>

static void too_early(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void too_late(void)
{
    start();
    MPI_Finalize();
    MPI_Barrier(MPI_COMM_WORLD);
}

static void twice(void)
{
    start();
    start();
}

static void bad_colour(void)
{
    MPI_Comm part;
    start();
    printf("returned %d\n",
           MPI_Comm_split(MPI_COMM_WORLD, rank == size - 1 ? -7 : 0, 0, &part) == MPI_ERR_ARG);
}

static void aborts(void)
{
    start();
    if (rank == 1)
        MPI_Abort(MPI_COMM_WORLD, (int)strtol(argument, NULL, 10));
}

static int sum_and_print(MPI_Comm comm, int key, void *text, void *state)
{
    int one = 1, finalized = 1;
    (void)comm, (void)key, (void)state;
    MPI_Finalized(&finalized);
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s %d %d\n", (const char *)text, one, finalized);
    return MPI_SUCCESS;
}

static void farewells(void)
{
    int keys[2];
    start();
    for (int i = 0; i < 2; i++)
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_and_print, &keys[i], NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[1], "older");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[0], "newer");
}

static void lone_duplicate(void)
{
    MPI_Comm copy;
    start();
    if (rank == 0)
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void different_tags(void)
{
    MPI_Group world;
    MPI_Comm copy;
    start();
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_create_group(MPI_COMM_WORLD, world, 40 + rank, &copy);
}

static void expect_seconds_to_read_back(double written)
{
    int index = 0, count = 0;
    double read = 0;
    MPI_T_cvar_handle handle;
    MPI_T_cvar_get_index("stall_time", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &written), MPI_SUCCESS);
    MPI_T_cvar_read(handle, &read);
    EXPECT(read == written);
}

static void set_by_tool(void)
{
    int provided = 0, index = 0, count = 0, errors_return = 2;
    MPI_T_cvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    expect_seconds_to_read_back(32.3);
    MPI_T_cvar_get_index("initial_errhandler", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &errors_return), MPI_SUCCESS);
    bad_colour();
}

// The copy is older than the world's handler.
static void unset_handler(void)
{
    MPI_Comm copy, part;
    start();
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strcmp(argument, "argument") == 0)
        EXPECT_ERROR(MPI_Comm_split(copy, -7, 0, &part), MPI_ERR_ARG);
    else
        EXPECT_ERROR(MPI_Send(NULL, 0, MPI_INT, size, 0, copy), MPI_ERR_RANK);
    MPI_Comm_free(&copy);
}

static void early_error(void)
{
    printf("returned %d\n", MPI_Error_class(-5, &(int){0}) == MPI_ERR_ARG);
    start();
}

static int launched_rank(void)
{
    const char *number = getenv("PMI_RANK");
    return number ? (int)strtol(number, NULL, 10) : 0;
}

static void leave_file(const char *name)
{
    FILE *file = fopen(name, "w");
    EXPECT(file && fclose(file) == 0);
}

static void late_for_init(void)
{
    if (launched_rank() == 1) {
        usleep(200000); // long enough for the others to go from sleeping to making progress
        leave_file("arrived");
    }
    start();
    EXPECT(access("arrived", F_OK) == 0);
}

static int count_members(MPI_Session session, const char *pset)
{
    int count = 1;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, pset, &group);
    MPI_Comm_create_from_group(group, pset, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return count;
}

// Rank 1 does not start MPI until rank 0 has used its session. The argument is how far it then goes.
static void local_session(void)
{
    MPI_Session session;
    while (launched_rank() == 1 && access("opened", F_OK) != 0)
        usleep(1000);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    EXPECT_EQUAL(count_members(session, "mpi://SELF"), 1);
    leave_file("opened");
    if (strcmp(argument, "alone") != 0)
        printf("%d\n", count_members(session, "mpi://WORLD"));
    MPI_Session_finalize(&session);
    if (strcmp(argument, "world") != 0)
        exit(0);
    start();
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(start),
                                    SCENARIO(too_early),
                                    SCENARIO(too_late),
                                    SCENARIO(twice),
                                    SCENARIO(bad_colour),
                                    SCENARIO(aborts),
                                    SCENARIO(farewells),
                                    SCENARIO(lone_duplicate),
                                    SCENARIO(different_tags),
                                    SCENARIO(set_by_tool),
                                    SCENARIO(unset_handler),
                                    SCENARIO(early_error),
                                    SCENARIO(late_for_init),
                                    SCENARIO(local_session),
                                    {0}},
                argv);
}
