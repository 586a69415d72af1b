// Times OpenSHMEM between pairs of PEs, and prints a row's name and microseconds for each batch. It uses only
// what OpenSHMEM 1.4 has, as Open MPI does.
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LONGS = 1 << 17, BATCHES = 5, STREAM = 64 };
static const double batch_seconds = 0.005;

static int me, partner, pes;
static long *heap, *other, *own, *flag, *counter;
static long in_static_data, lock;
static long reduce_sync[2][SHMEM_REDUCE_SYNC_SIZE], broadcast_sync[SHMEM_BCAST_SYNC_SIZE];
static long work[2][LONGS / 2 + SHMEM_REDUCE_MIN_WRKDATA_SIZE];

static void require(int is_right)
{
    if (is_right)
        return;
    fprintf(stderr, "PE %d got a wrong result\n", me);
    shmem_global_exit(1);
}

static void write_lines(long *data, int count, long value)
{
    for (int i = 0; i < count; i += 8)
        data[i] = value;
}

static void check_lines(const long *data, int count, long value)
{
    for (int i = 0; i < count; i += 8)
        require(data[i] == value);
}

static void put(int count, long round)
{
    write_lines(own, count, round);
    shmem_long_put(heap, own, (size_t)count, partner);
    shmem_quiet();
}

static void put_static(int count, long round)
{
    shmem_long_p(&in_static_data, round + count, partner);
    shmem_quiet();
}

static void put_stream(int count, long round)
{
    for (int i = 0; i < count; i++)
        shmem_long_p(heap + i, round, partner);
    shmem_quiet();
}

static void put_strided(int count, long round)
{
    write_lines(own, count, round);
    shmem_long_iput(heap, own, 4, 1, (size_t)count, partner);
    shmem_quiet();
}

static void get(int count, long round)
{
    own[0] = round;
    shmem_long_get(own, other, (size_t)count, partner);
    check_lines(own, count, partner);
}

static void get_static(int count, long round)
{
    own[count] = round + shmem_long_g(&in_static_data, partner);
}

static void fetch_add(int count, long round)
{
    require(shmem_long_atomic_fetch_add(counter, count, partner) == round - 1);
}

static void compare_swap(int count, long round)
{
    require(shmem_long_atomic_compare_swap(counter, round - count, round, partner) == round - 1);
}

static void add_stream(int count, long round)
{
    for (int i = 0; i < count; i++)
        shmem_long_atomic_add(heap + i, round, partner);
    shmem_quiet();
}

static void ping_pong(int count, long round)
{
    for (int turn = 0; turn < 2; turn++) {
        if (turn == (me > partner)) {
            write_lines(own, count, round);
            shmem_long_put(heap, own, (size_t)count, partner);
            shmem_fence();
            shmem_long_p(flag, round, partner);
        } else {
            shmem_long_wait_until(flag, SHMEM_CMP_EQ, round);
            check_lines(heap, count, round);
        }
    }
}

static void locked_update(int count, long round)
{
    shmem_set_lock(&lock);
    shmem_long_p(heap, round + count, 0);
    shmem_clear_lock(&lock);
}

static void barrier(int count, long round)
{
    own[count] = round;
    shmem_barrier_all();
}

static void broadcast(int count, long round)
{
    write_lines(other, count, round);
    shmem_broadcast64(heap, other, (size_t)count, 0, 0, 0, pes, broadcast_sync);
    check_lines(me ? heap : other, count, round);
    shmem_barrier_all();
}

static void sum(int count, long round)
{
    long *result = heap + round % 2 * LONGS, *source = other + round % 2 * LONGS;
    write_lines(source, count, round);
    shmem_long_sum_to_all(result, source, count, 0, 0, pes, work[round % 2], reduce_sync[round % 2]);
    check_lines(result, count, round * pes);
}

static void allocate(int count, long round)
{
    long *block = shmem_malloc((size_t)count * sizeof *block);
    *block = round;
    shmem_free(block);
}

static const struct row {
    const char *name;
    void (*run)(int count, long round);
    int count, operations;
    enum { FIRST_HALF, EVERYONE } callers;
} rows[] = {
    {"put-8B", put, 1, 1, FIRST_HALF},
    {"put-4K", put, 512, 1, FIRST_HALF},
    {"put-1M", put, LONGS, 1, FIRST_HALF},
    {"put-static", put_static, 1, 1, FIRST_HALF},
    {"put-stream", put_stream, STREAM, STREAM, FIRST_HALF},
    {"put-strided-2K", put_strided, 256, 1, FIRST_HALF},
    {"get-8B", get, 1, 1, FIRST_HALF},
    {"get-4K", get, 512, 1, FIRST_HALF},
    {"get-1M", get, LONGS, 1, FIRST_HALF},
    {"get-static", get_static, 1, 1, FIRST_HALF},
    {"fetch-add", fetch_add, 1, 1, FIRST_HALF},
    {"compare-swap", compare_swap, 1, 1, FIRST_HALF},
    {"add-stream", add_stream, STREAM, STREAM, FIRST_HALF},
    {"ping-pong-8B", ping_pong, 1, 2, EVERYONE},
    {"lock", locked_update, 1, 1, EVERYONE},
    {"barrier", barrier, 1, 1, EVERYONE},
    {"broadcast-8B", broadcast, 1, 1, EVERYONE},
    {"sum-8B", sum, 1, 1, EVERYONE},
    {"sum-64K", sum, 8192, 1, EVERYONE},
    {"malloc-free", allocate, 128, 1, EVERYONE},
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// All PEs get the time of the first.
static double time_batch(const struct row *row, long rounds)
{
    static double seconds;
    *flag = *counter = 0;
    write_lines(other, LONGS, me);
    shmem_barrier_all();
    double start = now();
    for (long round = 1; round <= rounds && (row->callers == EVERYONE || me < partner); round++)
        row->run(row->count, round);
    shmem_barrier_all();
    seconds = now() - start;
    shmem_barrier_all();
    return shmem_double_g(&seconds, 0);
}

int main(void)
{
    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++)
        reduce_sync[0][i] = reduce_sync[1][i] = SHMEM_SYNC_VALUE;
    for (int i = 0; i < SHMEM_BCAST_SYNC_SIZE; i++)
        broadcast_sync[i] = SHMEM_SYNC_VALUE;
    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();
    partner = (me + pes / 2) % pes;
    heap = shmem_calloc(LONGS, 2 * sizeof *heap);
    other = shmem_calloc(LONGS, 2 * sizeof *other);
    flag = shmem_align(128, 128);
    counter = shmem_align(128, 128);
    own = calloc(LONGS, sizeof *own);
    require(pes % 2 == 0 && heap && other && flag && counter && own);
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        long rounds = 1;
        time_batch(row, rounds); // makes the connections
        while (time_batch(row, rounds) < batch_seconds)
            rounds *= 2;
        for (int batch = 0; batch < BATCHES; batch++) {
            double seconds = time_batch(row, rounds);
            if (me == 0)
                printf("%s %g\n", row->name, 1e6 * seconds / (double)rounds / row->operations);
        }
        fflush(stdout);
    }
    shmem_finalize();
    return 0;
}
