// Rank 0 accesses the private memory of rank 1, which is in MPI only at times: see src/rma/revocable.h.
#include "../mpi/check.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { COUNT_MAX = 70000 };
static int exposed[COUNT_MAX + 2], out[COUNT_MAX], in[COUNT_MAX];

static MPI_Win open_window(void)
{
    MPI_Win win;
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    return win;
}

static void close_window(MPI_Win win)
{
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void expect_from(const int *values, int count, int first)
{
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(values[i], first + i);
}

static void put_from(int first, int count, MPI_Win win)
{
    for (int i = 0; i < count; i++)
        out[i] = first + i;
    MPI_Put(out, count, MPI_INT, 1, 0, count, MPI_INT, win);
}

static void get_and_expect(int first, int count, MPI_Win win)
{
    MPI_Request request;
    memset(in, 0, (size_t)count * sizeof *in);
    MPI_Rget(in, count, MPI_INT, 1, 0, count, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_from(in, count, first);
}

// The pid of rank 1, or 0 where process_vm_readv is forbidden.
static pid_t readable_target(void)
{
    struct {
        pid_t pid;
        struct iovec memory;
    } target = {getpid(), {exposed, 1}};
    MPI_Bcast(&target, sizeof target, MPI_BYTE, 1, WORLD);
    if (rank == 0 && process_vm_readv(target.pid, &(struct iovec){in, 1}, 1, &target.memory, 1, 0) != 1)
        target.pid = 0;
    MPI_Bcast(&target.pid, sizeof target.pid, MPI_BYTE, 0, WORLD);
    return target.pid;
}

static void stop(pid_t pid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    EXPECT_EQUAL(kill(pid, SIGSTOP), 0);
    while (state != 'T') {
        FILE *file = fopen(path, "r");
        EXPECT(file && fscanf(file, "%*s %*s %c", &state) == 1);
        fclose(file);
        sched_yield();
    }
}

// The first put stays in the target's ring, and must not undo the second when the target gets to it.
TEST(a_stopped_target_is_reached_and_drops_what_was_withdrawn)
{
    pid_t target = readable_target();
    for (int count = 1; target && count <= COUNT_MAX; count *= 40) {
        MPI_Win win = open_window();
        if (rank == 0) {
            put_from(1, 1, win);
            MPI_Win_flush(1, win);
            stop(target);
            for (int first = 100; first <= 200; first += 100) {
                put_from(first, count, win);
                out[0] = -1; // MPI_Put has already read its input
                MPI_Win_flush(1, win);
                get_and_expect(first, count, win);
            }
            kill(target, SIGCONT);
        }
        close_window(win);
        if (rank == 1)
            expect_from(exposed, count, 200);
    }
}

// The messages fill the ring, so the put's first requests are still waiting to leave when they are withdrawn.
TEST(a_long_put_no_longer_reads_its_source_once_its_request_is_done)
{
    enum { MESSAGES = 8, INTS = 25000 };
    pid_t target = readable_target();
    MPI_Win win = open_window();
    if (target && rank == 0) {
        int *source = mmap(NULL, sizeof out, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Request put, sends[MESSAGES];
        for (int i = 0; i < COUNT_MAX; i++)
            source[i] = 300 + i;
        stop(target);
        for (int i = 0; i < MESSAGES; i++)
            MPI_Isend(out, INTS, MPI_INT, 1, 0, WORLD, &sends[i]);
        MPI_Rput(source, COUNT_MAX, MPI_INT, 1, 0, COUNT_MAX, MPI_INT, win, &put);
        MPI_Wait(&put, MPI_STATUS_IGNORE);
        munmap(source, sizeof out);
        kill(target, SIGCONT);
        MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; target && rank == 1 && i < MESSAGES; i++)
        MPI_Recv(in, INTS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    close_window(win);
    if (target && rank == 1)
        expect_from(exposed, COUNT_MAX, 300);
}

// There are more puts than the ring holds, so the last have to wait in the outbox.
TEST(a_short_put_has_taken_its_input_although_it_cannot_leave)
{
    enum { PUTS = 600, INTS = 50 };
    pid_t target = readable_target();
    MPI_Win win = open_window();
    if (target && rank == 0) {
        stop(target);
        for (int put = 0; put < PUTS; put++) {
            for (int i = 0; i < INTS; i++)
                out[i] = 400 + put * INTS + i;
            MPI_Put(out, INTS, MPI_INT, 1, (MPI_Aint)put * INTS, INTS, MPI_INT, win);
        }
        kill(target, SIGCONT);
    }
    close_window(win);
    if (target && rank == 1)
        expect_from(exposed, PUTS * INTS, 400);
}

static void come_and_go(uint64_t *seed)
{
    for (int is_over = 0; !is_over; MPI_Iprobe(0, 0, WORLD, &is_over, MPI_STATUS_IGNORE))
        for (double end = MPI_Wtime() + 1e-6 * (double)random_below(seed, 12); MPI_Wtime() < end;)
            continue;
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

// A second put in a row is an ordinary packet. The get after it may be withdrawn, so must not confirm it.
TEST(accesses_are_right_while_the_target_comes_and_goes)
{
    uint64_t seed = 1;
    MPI_Win win = open_window();
    for (int round = 0; rank == 0 && round < 1500; round++) {
        int count = 1 + (int)random_below(&seed, round % 16 ? 3000 : COUNT_MAX), unused, last = -1;
        put_from(round, count, win);
        if (round % 3 == 0) {
            MPI_Put(&round, 1, MPI_INT, 1, COUNT_MAX, 1, MPI_INT, win);
            MPI_Get(&unused, 1, MPI_INT, 1, COUNT_MAX + 1, 1, MPI_INT, win);
        }
        MPI_Win_flush(1, win);
        MPI_Get(&last, 1, MPI_INT, 1, COUNT_MAX, 1, MPI_INT, win);
        get_and_expect(round, count, win);
        MPI_Win_flush(1, win);
        EXPECT_EQUAL(last, round - round % 3);
    }
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    else
        come_and_go(&seed);
    close_window(win);
}
