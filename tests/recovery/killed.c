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

// A request must be complete before its buffers are used again, even if another has failed.
static int finish(int count, MPI_Request *requests)
{
    int first = MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        int code = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        first = first ? first : code;
        if (code)
            MPIX_Comm_revoke(comm);
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    }
    return first;
}

static int probe_buffered(int round, int count)
{
    MPI_Message message;
    TRY(MPI_Bsend(out, count, MPI_INT, NEXT, 1, comm));
    TRY(MPI_Mprobe(PREVIOUS, 1, comm, &message, MPI_STATUS_IGNORE));
    TRY(MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE));
    expect_all(in, count, round + PREVIOUS);
    return MPI_SUCCESS;
}

static int modes(int round)
{
    int count = fill(round);
    MPI_Request requests[2];
    MPI_Recv_init(in, count * size, MPI_INT, PREVIOUS, 0, comm, &requests[0]);
    MPI_Ssend_init(out, count * size, MPI_INT, NEXT, 0, comm, &requests[1]);
    MPI_Startall(2, requests);
    TRY(finish(2, requests));
    expect_all(in, count * size, round + PREVIOUS);
    MPI_Precv_init(in, size, count, MPI_INT, PREVIOUS, 0, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, size, count, MPI_INT, NEXT, 0, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, size - 1, requests[1]);
    TRY(finish(2, requests));
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    int code = probe_buffered(round, count);
    if (code)
        MPIX_Comm_revoke(comm);
    MPI_Comm_detach_buffer(comm, &(void *){NULL}, &(int){0});
    return code;
}

static int uneven(int round)
{
    int count = fill(round), root = round % size, counts[size], places[size];
    for (int i = 0; i < size; i++) {
        counts[i] = count;
        places[i] = (size - 1 - i) * count;
    }
    TRY(MPI_Allgatherv(out, count, MPI_INT, in, counts, places, MPI_INT, comm));
    expect_all(in, count, round + size - 1);
    TRY(MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, comm));
    expect_all(in, count, sum_of(round, size));
    TRY(MPI_Alltoallv(out, counts, places, MPI_INT, in, counts, places, MPI_INT, comm));
    expect_all(in, count, round + size - 1);
    TRY(MPI_Scatterv(out, counts, places, MPI_INT, in, count, MPI_INT, root, comm));
    expect_all(in, count, round + root);
    TRY(MPI_Gatherv(out, count, MPI_INT, in, counts, places, MPI_INT, root, comm));
    expect_all(in, rank == root ? count : 0, round + size - 1);
    TRY(MPI_Allreduce(out, in, count * size, MPI_INT, MPI_SUM, comm));
    expect_all(in, count * size, sum_of(round, size));
    TRY(MPI_Exscan(out, in, count, MPI_INT, MPI_SUM, comm));
    expect_all(in, rank ? count : 0, sum_of(round, rank));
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

static int make_topology(int round, MPI_Comm *made)
{
    MPI_Group group;
    MPI_Request request;
    switch (round % 5) {
    case 0: return MPI_Cart_create(comm, 1, &size, &(int){1}, 0, made);
    case 1:
        return MPI_Dist_graph_create(comm, 1, &rank, &(int){1}, &(int){NEXT}, MPI_UNWEIGHTED, MPI_INFO_NULL,
                                     0, made);
    case 2: return MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, made);
    case 3: TRY(MPI_Comm_idup(comm, made, &request)); return MPI_Wait(&request, MPI_STATUS_IGNORE);
    default: MPI_Comm_group(comm, &group);
    }
    int code = round % 2
                   ? MPI_Comm_create_group(comm, group, 0, made)
                   : MPI_Comm_create_from_group(group, "killed", MPI_INFO_NULL, MPI_ERRORS_RETURN, made);
    MPI_Group_free(&group);
    return code;
}

static int topologies(int round)
{
    int count = fill(round) / 2;
    MPI_Comm made = MPI_COMM_NULL;
    int code = on_all(make_topology(round, &made));
    if (!code && round % 5 < 2) {
        code = MPI_Neighbor_allgather(out, count, MPI_INT, in, count, MPI_INT, made);
        expect_all(in, code ? 0 : count, round + PREVIOUS);
        code = on_all(code);
    }
    if (made != MPI_COMM_NULL)
        MPI_Comm_free(&made);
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

static int use_epochs(MPI_Win window, MPI_Group next, MPI_Group previous, int round)
{
    MPI_Request request;
    int done = 0, seen = -1;
    TRY(MPI_Win_post(previous, 0, window));
    TRY(MPI_Win_start(next, 0, window));
    TRY(MPI_Put(&round, 1, MPI_INT, NEXT, 0, 1, MPI_INT, window));
    TRY(MPI_Win_complete(window));
    while (!done)
        TRY(round % 2 ? MPI_Win_test(window, &done) : (done = 1, MPI_Win_wait(window)));
    TRY(MPI_Win_lock_all(0, window));
    TRY(MPI_Rget(&in[0], 1, MPI_INT, rank, 0, 1, MPI_INT, window, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    // A mutex of the program's own, whose holder may die.
    for (in[1] = 1, out[0] = 1, out[1] = 0; seen; seen = in[1]) {
        TRY(MPI_Compare_and_swap(&out[0], &out[1], &in[1], MPI_INT, 0, 1, window));
        TRY(MPI_Win_flush(0, window));
    }
    TRY(MPI_Fetch_and_op(&out[1], &in[1], MPI_INT, 0, 1, MPI_REPLACE, window));
    TRY(MPI_Win_unlock_all(window));
    EXPECT(in[0] == round && in[1] == 1);
    return MPI_SUCCESS;
}

static int epochs(int round)
{
    MPI_Win window;
    MPI_Group all, next, previous;
    int *base;
    TRY(MPI_Win_allocate(2 * sizeof *base, sizeof *base, MPI_INFO_NULL, comm, &base, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    base[1] = 0;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 1, &(int){NEXT}, &next);
    MPI_Group_incl(all, 1, &(int){PREVIOUS}, &previous);
    int code = MPI_Barrier(comm);
    code = code ? code : use_epochs(window, next, previous, round);
    EXPECT_ERROR(MPI_Win_free(&window), MPI_SUCCESS);
    MPI_Group_free(&all);
    MPI_Group_free(&next);
    MPI_Group_free(&previous);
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
    MPI_Request request;
    TRY(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    TRY(MPI_File_iwrite_at_all(file, (MPI_Offset)rank * count, out, count, MPI_INT, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    TRY(MPI_File_write_shared(file, out, 1, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_File_read_all_begin(file, in, count, MPI_INT));
    TRY(MPI_File_read_all_end(file, in, MPI_STATUS_IGNORE));
    TRY(MPI_File_set_size(file, bytes));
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
    if (round % 2 == 0)
        return MPI_SUCCESS;
    MPI_Request request;
    EXPECT_ERROR(MPIX_Comm_ishrink(comm, &copy, &request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    return MPI_Comm_free(&copy);
}

static const struct kind {
    const char *name;
    int (*call)(int round);
} kinds[] = {
    {"messages", messages}, {"flood", flood},   {"collectives", collectives},   {"requests", requests},
    {"windows", windows},   {"files", files},   {"constructors", constructors}, {"agreements", agreements},
    {"modes", modes},       {"uneven", uneven}, {"topologies", topologies},     {"epochs", epochs}};

static void die_after(uint64_t microseconds)
{
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000 * (long)microseconds + 1}, NULL);
}

static void shrink(void)
{
    MPI_Comm survivors;
    MPIX_Comm_revoke(comm);
    EXPECT_ERROR(MPIX_Comm_shrink(comm, &survivors), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    comm = survivors;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
}

// With `twice`, another rank dies during the recovery.
static void lose_a_rank_in(const struct kind *kind, uint64_t *seed, int twice)
{
    running_test = kind->name;
    uint64_t victim = random_below(seed, (uint64_t)size), delay = random_below(seed, 20000);
    uint64_t second = (victim + 1 + random_below(seed, (uint64_t)size - 1)) % (uint64_t)size;
    int code = MPI_SUCCESS, left = size - 1 - twice;
    if (rank == (int)victim)
        die_after(delay);
    for (int round = 0; !code; round++)
        code = kind->call(round);
    EXPECT(class_of(code) == MPIX_ERR_PROC_FAILED || class_of(code) == MPIX_ERR_REVOKED);
    if (twice && rank == (int)second)
        die_after(delay / 50);
    do
        shrink();
    while (twice && size > left);
    EXPECT_EQUAL(size, left);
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
    for (int i = 1; i < argc; i++)
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
            if (strcmp(argv[i], kinds[k].name) == 0)
                lose_a_rank_in(&kinds[k], &seed, getenv("TWICE") != NULL);
    EXPECT_ERROR(collectives(2), MPI_SUCCESS);
    if (rank == 0)
        printf("%d left\n", size);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
