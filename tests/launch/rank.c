// rank SCENARIO [VALUE]: an MPI program for the launcher's tests. It is the last rank that goes wrong.
#define OWN_MAIN
#include "check.h"

#include <signal.h>
#include <unistd.h>

static char host[256];

static int sum_of_ranks(void)
{
    int sum = -1;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static void introduce(void)
{
    int *app = NULL, found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &found);
    printf("rank %d of %d, app %d, on %s, sum %d\n", rank, size, found ? *app : 0, host, sum_of_ranks());
}

// Prints its process id and its parent's, and then keeps in touch with the others until `file` exists.
static void stay(const char *file)
{
    sum_of_ranks();
    printf("%d %d %d\n", rank, getpid(), getppid());
    fflush(stdout);
    for (int over = 0; !over;) {
        usleep(20000);
        over = access(file, F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &over, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
}

// The last rank still answers while the others finalize, and has not flushed what it sent to them.
static void linger(void)
{
    sum_of_ranks();
    for (int i = 0, found; rank == size - 1 && i < 100; i++) {
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

static void go_wrong(const char *how, int value)
{
    if (strcmp(how, "exit") == 0)
        exit(value);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, value);
    if (strcmp(how, "raise") == 0)
        raise(value);
    if (strcmp(how, "unbuffered") == 0 && putchar('.') != EOF)
        raise(SIGKILL);
    if (strcmp(how, "deadlock") == 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, value, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Gives the new ranks a variable, and a name without a value, which is none.
static MPI_Comm spawn(const char *program, int count)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "env", "NO_VALUE\nEQUATION=a=b");
    MPI_Comm children = MPI_COMM_NULL;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, count, hints, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&hints);
    return children;
}

static void check_spawned_environment(void)
{
    const char *equation = getenv("EQUATION");
    EXPECT(equation && strcmp(equation, "a=b") == 0);
    EXPECT(!getenv("NO_VALUE"));
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "hello", *value = argc > 2 ? argv[2] : "0";
    if (strcmp(scenario, "unbuffered") == 0)
        setvbuf(stdout, NULL, _IONBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    gethostname(host, sizeof host - 1);
    int number = (int)strtol(value, NULL, 10);

    MPI_Comm other_job = MPI_COMM_NULL;
    MPI_Comm_get_parent(&other_job);
    if (other_job != MPI_COMM_NULL)
        check_spawned_environment();

    if (strcmp(scenario, "hello") == 0) {
        introduce();
    } else if (strcmp(scenario, "linger") == 0) {
        introduce();
        linger();
    } else if (strcmp(scenario, "spawn") == 0) {
        other_job = spawn(argv[0], number);
    } else if (strcmp(scenario, "stay") == 0) {
        stay(value);
    } else if (strcmp(scenario, "outlast-sigterm") == 0) {
        signal(SIGTERM, SIG_IGN);
        stay(value);
    } else if (strcmp(scenario, "run") == 0) {
        EXPECT_EQUAL(rank == 0 ? system(value) : 0, 0); // NOLINT(cert-env33-c)
    } else {
        printf("rank %d was here\n", rank);
        sum_of_ranks();
        if (rank == size - 1)
            go_wrong(scenario, number);
        sum_of_ranks();
    }
    if (other_job != MPI_COMM_NULL)
        MPI_Comm_disconnect(&other_job);
    MPI_Finalize();

    if (strcmp(scenario, "fail-late") != 0)
        return 0;
    if (rank == size - 1)
        return number;
    usleep(500000);
    printf("rank %d wrote its results\n", rank);
    return 0;
}
