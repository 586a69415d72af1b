// What the survivors are told when the last rank dies. The argument picks the case.
#define OWN_MAIN
#include "check.h"

#include <signal.h>
#include <unistd.h>

static void lose_last_rank(void)
{
    MPIX_Comm_agree(WORLD, &(int){1});
    if (rank == size - 1)
        raise(SIGKILL);
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void wildcards(void)
{
    int value = 0, flag = 1, count = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_INT, 1, 6, WORLD, &requests[1]);
    }
    lose_last_rank();
    if (rank == 0) {
        EXPECT_ERROR(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
        EXPECT_ERROR(MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
        EXPECT(!flag);
        EXPECT_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
        EXPECT_ERROR(statuses[0].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
        EXPECT_ERROR(statuses[1].MPI_ERROR, MPI_ERR_PENDING);
        EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, statuses), MPIX_ERR_PROC_FAILED);
        EXPECT_ERROR(MPI_Probe(MPI_ANY_SOURCE, 7, WORLD, statuses), MPIX_ERR_PROC_FAILED);
        MPIX_Comm_ack_failed(WORLD, size, &count);
        EXPECT_EQUAL(count, 1);
        MPI_Send(NULL, 0, MPI_INT, 1, 8, WORLD);
        EXPECT_ERROR(MPI_Waitall(2, requests, statuses), MPI_SUCCESS);
        EXPECT_EQUAL(value, 42);
    } else if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 8, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&(int){42}, 1, MPI_INT, 0, 5, WORLD);
        MPI_Send(NULL, 0, MPI_INT, 0, 6, WORLD);
    }
}

static void acknowledgements(void)
{
    MPI_Group failed, world;
    EXPECT(rank >= 0 && size > 0);
    int flag = ~(1 << rank), dead = -1;
    lose_last_rank();
    if (rank > 0)
        MPIX_Comm_failure_ack(WORLD);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED);
    EXPECT_EQUAL(~flag, (1 << (size - 1)) - 1);
    MPIX_Comm_failure_ack(WORLD);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPI_SUCCESS);
    MPIX_Comm_failure_get_acked(WORLD, &failed);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_translate_ranks(failed, 1, &(int){0}, world, &dead);
    EXPECT_EQUAL(dead, size - 1);
    MPI_Group_free(&failed);
    MPI_Group_free(&world);
}

// The dead rank has sent packets that it never told its daemon of.
static void deadlock(void)
{
    for (int i = 0; i < 20; i++)
        MPI_Sendrecv(NULL, 0, MPI_INT, NEXT, 0, NULL, 0, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    lose_last_rank();
    MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % (size - 1), 9, WORLD, MPI_STATUS_IGNORE);
}

// Only a revocation ends this loop, in which no call waits.
static void persistence(void)
{
    lose_last_rank();
    MPIX_Comm_agree(WORLD, &(int){1});
    if (rank == 0)
        MPIX_Comm_revoke(WORLD);
    while (class_of(MPI_Barrier(WORLD)) == MPIX_ERR_PROC_FAILED)
        continue;
}

// The dead rank is in the odd group, and leads neither.
static void two_groups(void)
{
    MPI_Group all, own, other;
    MPI_Comm inter;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{rank % 2, size - 1, 2}}, &own);
    MPI_Group_difference(all, own, &other);
    lose_last_rank();
    EXPECT_ERROR(
        MPI_Intercomm_create_from_groups(own, 0, other, 0, "told", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter),
        MPIX_ERR_PROC_FAILED);
    MPI_Group_free(&all);
    MPI_Group_free(&own);
    MPI_Group_free(&other);
}

// Rank 0 never accepts, and rank 2 gives up on it.
static void port(void)
{
    char name[MPI_MAX_PORT_NAME];
    MPI_Comm clients, inter;
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, name);
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, WORLD);
    MPI_Comm_split(WORLD, rank == 1 || rank == 2, 0, &clients);
    lose_last_rank();
    if (rank == 1)
        EXPECT_ERROR(MPI_Comm_connect(name, MPI_INFO_NULL, 0, clients, &inter), MPIX_ERR_REVOKED);
    if (rank == 2)
        MPIX_Comm_revoke(clients);
    MPIX_Comm_agree(WORLD, &(int){1});
    if (rank == 0)
        MPI_Close_port(name);
    MPI_Comm_free(&clients);
}

static int handled;

static void handle(MPI_Comm *comm, int *code, ...) // NOLINT(readability-non-const-parameter): MPI's type
{
    handled = *comm == WORLD ? *code : MPI_SUCCESS;
}

static void handler(void)
{
    MPI_Errhandler errhandler;
    MPI_Request request;
    MPI_Status status;
    lose_last_rank();
    MPI_Comm_create_errhandler(handle, &errhandler);
    MPI_Comm_set_errhandler(WORLD, errhandler);
    MPI_Errhandler_free(&errhandler);
    MPI_Irecv(NULL, 0, MPI_INT, size - 1, 0, WORLD, &request);
    EXPECT_ERROR(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    EXPECT_ERROR(handled, MPIX_ERR_PROC_FAILED);
}

static void fatal(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    lose_last_rank();
}

// The test does the killing. Lines are numbered, so that one which is lost or doubled shows.
static void host(void)
{
    MPI_Comm comm, survivors;
    const char *survivors_wanted = getenv("SURVIVORS");
    EXPECT(survivors_wanted);
    int wanted = (int)strtol(survivors_wanted, NULL, 10), lines = 0;
    MPI_Comm_dup(WORLD, &comm);
    printf("%d %d %d\n", rank, getpid(), getppid());
    MPI_Barrier(comm);
    while (size > wanted) {
        for (; MPI_Barrier(comm) == MPI_SUCCESS; usleep(1000))
            printf("rank %d line %d\n", rank, lines++);
        MPIX_Comm_revoke(comm);
        MPIX_Comm_shrink(comm, &survivors);
        MPI_Comm_free(&comm);
        comm = survivors;
        MPI_Comm_size(comm, &size);
    }
    printf("rank %d wrote %d lines, and is one of %d\n", rank, lines, size);
    if (getenv("THEN_DEADLOCK"))
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 9, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

// Rank 0 goes on putting, first unaware of the death and then aware, while rank 1 reuses the memory.
static void freed_window(void)
{
    enum { COUNT = 1 << 18 };
    static int memory[COUNT];
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 0) {
        memset(memory, 1, sizeof memory);
        MPI_Win_lock_all(0, window);
        MPI_Put(memory, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window);
        MPI_Win_flush(1, window);
    }
    MPIX_Comm_agree(WORLD, &(int){1});
    if (rank == size - 1)
        raise(SIGKILL);
    for (int is_freed = rank != 0, last = 0; !last; MPI_Iprobe(1, 1, WORLD, &is_freed, MPI_STATUS_IGNORE)) {
        last = is_freed;
        if (rank == 0)
            MPI_Put(memory, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window);
    }
    MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_ERROR(MPI_Win_free(&window), MPI_SUCCESS);
    memset(memory, 0, sizeof memory);
    if (rank < 2)
        MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 1, NULL, 0, MPI_INT, !rank, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(memory[i], 0);
    void *base = NULL;
    EXPECT_ERROR(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &base, &window), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Win_allocate(-1, 1, MPI_INFO_NULL, WORLD, &base, &window), MPI_ERR_SIZE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"wildcards", wildcards},
                 {"acknowledgements", acknowledgements},
                 {"deadlock", deadlock},
                 {"persistence", persistence},
                 {"two_groups", two_groups},
                 {"freed_window", freed_window},
                 {"port", port},
                 {"handler", handler},
                 {"fatal", fatal},
                 {"host", host}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    return_errors();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return MPI_Finalize();
}
