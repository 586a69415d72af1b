// For each argument, the ranks repeat that kind of call until a timer has killed one of them, wherever it
// was. They then recover, and go on to the next. What succeeds must be right.
#define OWN_MAIN
#include "check.h"

#include <signal.h>
#include <time.h>

enum { LONG = 70000 };
static int out[LONG], in[LONG];
static MPI_Comm comm;

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        int code_ = (call);                                                                                  \
        if (code_)                                                                                           \
            return code_;                                                                                    \
    } while (0)

static int fill(int round)
{
    int count = (int[]){1, 300, LONG / size}[round % 3];
    for (int i = 0; i < count * size; i++)
        out[i] = round + rank;
    return count;
}

static void expect_all(const int *values, int count, int wanted)
{
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(values[i], wanted);
}

static int sum_of(int round, int ranks)
{
    return ranks * round + ranks * (ranks - 1) / 2;
}

static int messages(int round)
{
    int count = fill(round), to = (rank + round) % size, from = (rank + size - round % size) % size;
    TRY(MPI_Sendrecv(out, count, MPI_INT, to, round, in, count, MPI_INT, round % 2 ? from : MPI_ANY_SOURCE,
                     round, comm, MPI_STATUS_IGNORE));
    expect_all(in, count, round + from);
    return MPI_SUCCESS;
}

// On a host of over seven ranks, some have no ring to rank 0, and write to its inbox.
static int flood(int round)
{
    int count = fill(round);
    if (rank > 0)
        return MPI_Send(out, count, MPI_INT, 0, 0, comm);
    for (int from = 1; from < size; from++) {
        TRY(MPI_Recv(in, count, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE));
        expect_all(in, count, round + from);
    }
    return MPI_SUCCESS;
}

static int collectives(int round)
{
    int count = fill(round), root = round % size;
    TRY(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm));
    expect_all(in, count, sum_of(round, size));
    TRY(MPI_Scan(out, in, count, MPI_INT, MPI_SUM, comm));
    expect_all(in, count, sum_of(round, rank + 1));
    TRY(MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, root, comm));
    expect_all(in, rank == root ? count : 0, sum_of(round, size));
    TRY(MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, comm));
    for (int from = 0; from < size; from++)
        expect_all(&in[(size_t)from * (size_t)count], count, round + from);
    TRY(MPI_Bcast(out, count, MPI_INT, root, comm));
    expect_all(out, count, round + root);
    return MPI_SUCCESS;
}

static int requests(int round)
{
    int count = fill(round);
    MPI_Request request;
    TRY(MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, comm, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_all(in, count, sum_of(round, size));
    TRY(MPI_Allgather_init(out, count, MPI_INT, in, count, MPI_INT, comm, MPI_INFO_NULL, &request));
    MPI_Start(&request);
    int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    expect_all(in, code ? 0 : count, round);
    return code;
}

// A constructor may succeed on some ranks only.
static int on_all(int code)
{
    int flag = code == MPI_SUCCESS;
    TRY(MPIX_Comm_agree(comm, &flag));
    return flag ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED;
}

static int constructors(int round)
{
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL, merged = MPI_COMM_NULL;
    int code = on_all(MPI_Comm_split(comm, rank % 2, 0, &half));
    if (!code)
        code = on_all(MPI_Intercomm_create(half, 0, comm, !(rank % 2), round, &inter));
    if (!code)
        code = on_all(MPI_Intercomm_merge(inter, rank % 2, &merged));
    MPI_Comm *made[] = {&half, &inter, &merged};
    for (int i = 0; i < 3; i++)
        if (*made[i] != MPI_COMM_NULL)
            MPI_Comm_free(made[i]);
    return code;
}

static int use_window(MPI_Win window, int round)
{
    enum { COUNT = 2000 };
    fill(2);
    TRY(MPI_Win_fence(0, window));
    TRY(MPI_Put(&round, 1, MPI_INT, NEXT, COUNT, 1, MPI_INT, window));
    TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    for (int i = 0; i < 20; i++) {
        TRY(MPI_Win_lock(i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, i % size, 0, window));
        TRY(MPI_Accumulate(out, COUNT, MPI_INT, i % size, 0, COUNT, MPI_INT, MPI_SUM, window));
        TRY(MPI_Get(in, 1, MPI_INT, i % size, COUNT, 1, MPI_INT, window));
        TRY(MPI_Win_unlock(i % size, window));
        EXPECT_EQUAL(in[0], round);
    }
    return MPI_SUCCESS;
}

static int windows(int round)
{
    static int own[4096];
    MPI_Win window;
    void *base;
    TRY(round % 2 ? MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, comm, &window)
                  : MPI_Win_allocate(sizeof own, sizeof *own, MPI_INFO_NULL, comm, &base, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    int code = use_window(window, round);
    EXPECT_ERROR(MPI_Win_free(&window), MPI_SUCCESS);
    return code;
}

static int use_file(MPI_File file, int round)
{
    int count = fill(round);
    MPI_Offset bytes = count * (MPI_Offset)sizeof(int);
    TRY(MPI_File_write_at_all(file, rank * bytes, out, count, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_Barrier(comm));
    TRY(MPI_File_read_at_all(file, NEXT * bytes, in, count, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_Barrier(comm));
    expect_all(in, count, round + NEXT);
    return MPI_File_write_ordered(file, out, 1, MPI_INT, MPI_STATUS_IGNORE);
}

static int files(int round)
{
    MPI_File file;
    TRY(MPI_File_open(comm, "data", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file));
    int code = use_file(file, round), closed = MPI_File_close(&file);
    return code ? code : closed;
}

static int agreements(int round)
{
    int flag = ~(1 << rank);
    MPI_Comm copy;
    TRY(MPIX_Comm_agree(comm, &flag));
    EXPECT_EQUAL(~flag, (1 << size) - 1);
    EXPECT_ERROR(round % 2 ? MPIX_Comm_shrink(comm, &copy) : MPI_SUCCESS, MPI_SUCCESS);
    return round % 2 ? MPI_Comm_free(&copy) : MPI_SUCCESS;
}

static const struct kind {
    const char *name;
    int (*call)(int round);
} kinds[] = {{"messages", messages},         {"flood", flood},          {"collectives", collectives},
             {"requests", requests},         {"windows", windows},      {"files", files},
             {"constructors", constructors}, {"agreements", agreements}};

static void die_after(uint64_t microseconds)
{
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000 * (long)microseconds + 1}, NULL);
}

static void lose_a_rank_in(const struct kind *kind, uint64_t *seed)
{
    running_test = kind->name;
    uint64_t victim = random_below(seed, (uint64_t)size), delay = random_below(seed, 20000);
    int code = MPI_SUCCESS, before = size;
    if (rank == (int)victim)
        die_after(delay);
    for (int round = 0; !code; round++)
        code = kind->call(round);
    EXPECT(class_of(code) == MPIX_ERR_PROC_FAILED || class_of(code) == MPIX_ERR_REVOKED);
    MPIX_Comm_revoke(comm);
    MPI_Comm survivors;
    EXPECT_ERROR(MPIX_Comm_shrink(comm, &survivors), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    comm = survivors;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EXPECT_EQUAL(size, before - 1);
}

// UCX 1.13 fails an assertion of its own if a peer dies while the two are first connecting.
static void connect_all(void)
{
    for (int step = 0; step < 2 * size; step++)
        MPI_Sendrecv(NULL, 0, MPI_INT, (rank + step) % size, 0, NULL, 0, MPI_INT,
                     (rank + 2 * size - step) % size, 0, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
}

int main(int argc, char **argv)
{
    const char *first_seed = getenv("FIRST_SEED");
    uint64_t seed = first_seed ? strtoull(first_seed, NULL, 10) : 1;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    return_errors();
    MPIX_Comm_shrink(WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (getenv("CONNECT_FIRST"))
        connect_all();
    for (int i = 1; i < argc; i++)
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
            if (strcmp(argv[i], kinds[k].name) == 0)
                lose_a_rank_in(&kinds[k], &seed);
    EXPECT_ERROR(collectives(2), MPI_SUCCESS);
    if (rank == 0)
        printf("%d left\n", size);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
