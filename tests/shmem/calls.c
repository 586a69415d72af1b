// OpenSHMEM's calls, each against a value worked out from the PEs' numbers. The harness starts MPI first.
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <shmem.h>
#include <sys/wait.h>
#include <unistd.h>

static long initialised[3] = {5, 6, 7};

TEST(starts_beside_mpi_and_keeps_static_data)
{
    int provided = -1;
    initialised[1] = 100 + rank;
    EXPECT_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    EXPECT(provided == SHMEM_THREAD_MULTIPLE && shmem_my_pe() == rank && shmem_n_pes() == size);
    EXPECT_EQUAL(shmem_g(&initialised[1], NEXT), 100 + NEXT);
    EXPECT_EQUAL(shmem_g(&initialised[2], NEXT), 7);
    static const int constant = 42;
    EXPECT_EQUAL(shmem_g(&constant, NEXT), 42);
    EXPECT(!shmem_addr_accessible(&provided, NEXT));
}

static void fill(uint8_t *data, size_t bytes, size_t seed)
{
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)(i % 251 + seed);
}

static int holds(const uint8_t *data, size_t bytes, size_t seed)
{
    for (size_t i = 0; i < bytes; i++)
        if (data[i] != (uint8_t)(i % 251 + seed))
            return 0;
    return 1;
}

enum { MOST = 300000 };
static const size_t sizes[] = {1, 2, 3, 4, 8, 100, 5000, 40000, MOST};
static uint8_t in_static_data[MOST + 1], source[MOST];

TEST(a_put_takes_its_source_at_once_and_a_signal_follows_it)
{
    static uint64_t signal;
    uint8_t *places[] = {in_static_data, shmem_calloc(MOST + 1, 1)};
    for (size_t round = 0; round < 2 * sizeof sizes / sizeof *sizes; round++) {
        size_t bytes = sizes[round / 2];
        uint8_t *place = places[round % 2];
        fill(source, bytes, round + (size_t)rank);
        shmem_putmem_signal(place, source, bytes, &signal, 1, SHMEM_SIGNAL_ADD, NEXT);
        memset(source, 0, bytes);
        EXPECT_EQUAL(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, round), round + 1);
        EXPECT(holds(place, bytes, round + (size_t)PREVIOUS) && place[bytes] == 0);
        shmem_barrier_all();
        shmem_getmem_nbi(source, place, bytes, NEXT);
        shmem_quiet();
        EXPECT(holds(source, bytes, round + (size_t)rank));
        shmem_barrier_all();
    }
    shmem_free(places[1]);
}

TEST(a_fence_orders_short_and_long_puts)
{
    static int flag;
    for (int round = 1; round <= 4; round++) {
        fill(source, MOST, (size_t)round);
        shmem_putmem(in_static_data, "stale", 5, NEXT);
        shmem_fence();
        shmem_putmem_nbi(in_static_data, source, MOST, NEXT);
        shmem_fence();
        shmem_p(&flag, round, NEXT);
        while (round % 2 && !shmem_test(&flag, SHMEM_CMP_EQ, round)) {
        }
        shmem_wait_until(&flag, SHMEM_CMP_EQ, round);
        EXPECT(holds(in_static_data, MOST, (size_t)round));
        shmem_barrier_all();
    }
}

// Between hosts such runs leave in batches. The flag's writer then makes no call that would send them.
TEST(a_run_of_short_writes_keeps_its_order_with_what_follows)
{
    enum { RUN = 500 };
    static long sums[RUN];
    static _Atomic long flags[4];
    long *values = shmem_calloc(RUN, sizeof *values);
    for (int i = 0; i < RUN; i++) {
        shmem_p(&values[i], i + 1L, NEXT);
        shmem_atomic_add(&sums[i / 2], 3L, NEXT);
    }
    shmem_fence();
    for (int i = 0; i < 4; i++)
        shmem_atomic_set((long *)&flags[i], 1L, NEXT);
    while (!flags[3])
        sched_yield();
    shmem_wait_until((long *)&flags[3], SHMEM_CMP_EQ, 1);
    for (int i = 0; i < RUN; i++)
        EXPECT(values[i] == i + 1 && sums[i / 2] == 6);
    shmem_free(values);
}

TEST(strided_forms_leave_the_gaps)
{
    static short spread[30];
    short own[20], back[10];
    for (int i = 0; i < 20; i++)
        own[i] = (short)(100 * rank + i + 1);
    shmem_iput(spread, own, 3, 2, 10, NEXT);
    shmem_barrier_all();
    for (int i = 0; i < 30; i++)
        EXPECT_EQUAL(spread[i], i % 3 ? 0 : 100 * PREVIOUS + i / 3 * 2 + 1);
    shmem_iget(back, spread + 27, 1, -3, 10, NEXT);
    for (int i = 0; i < 10; i++)
        EXPECT_EQUAL(back[i], own[18 - 2 * i]);
}

static long counter, locked_counter, lock;
enum { ROUNDS = 20 };

static void *count(void *fetched)
{
    shmem_ctx_t context;
    EXPECT_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context), 0);
    for (int i = 0; i < ROUNDS; i++) {
        *(long *)fetched += shmem_atomic_fetch_inc(context, &counter, 0);
        shmem_set_lock(&lock);
        shmem_p(&locked_counter, shmem_g(&locked_counter, size - 1) + 1, size - 1);
        shmem_clear_lock(&lock);
    }
    shmem_ctx_destroy(context);
    return NULL;
}

TEST(atomics_and_locks_lose_no_update_among_threads)
{
    long fetched[2] = {0}, total = 2L * ROUNDS * size;
    pthread_t thread;
    pthread_create(&thread, NULL, count, &fetched[1]);
    count(&fetched[0]);
    pthread_join(thread, NULL);
    fetched[0] += fetched[1];
    MPI_Allreduce(MPI_IN_PLACE, fetched, 1, MPI_LONG, MPI_SUM, WORLD);
    shmem_barrier_all();
    EXPECT_EQUAL(fetched[0], total * (total - 1) / 2);
    EXPECT_EQUAL(shmem_g(&locked_counter, size - 1), total);
    if (rank == 0)
        EXPECT_EQUAL(shmem_test_lock(&lock), 0);
    shmem_barrier_all();
    EXPECT_EQUAL(shmem_test_lock(&lock), 1);
    shmem_barrier_all();
    if (rank == 0)
        shmem_clear_lock(&lock);
}

TEST(each_atomic_returns_the_old_value)
{
    static unsigned bits = 0xf0;
    static float real = 1.5F;
    unsigned old = 0;
    EXPECT_EQUAL(shmem_atomic_fetch_or(&bits, 0x0c, NEXT), 0xf0);
    EXPECT_EQUAL(shmem_atomic_fetch_and(&bits, 0x3f, NEXT), 0xfc);
    EXPECT_EQUAL(shmem_atomic_compare_swap(&bits, 0, 1, NEXT), 0x3c);
    EXPECT_EQUAL(shmem_atomic_compare_swap(&bits, 0x3c, 5, NEXT), 0x3c);
    shmem_atomic_fetch_xor_nbi(&old, &bits, 6, NEXT);
    shmem_quiet();
    EXPECT(old == 5 && shmem_atomic_fetch(&bits, NEXT) == 3);
    EXPECT(shmem_atomic_swap(&real, 2.5F, NEXT) == 1.5F && shmem_atomic_fetch(&real, NEXT) == 2.5F);
}

TEST(tests_compare_by_sign_and_leave_out_what_is_excluded)
{
    static short values[] = {-1, 4, 9};
    static unsigned short large = 65535;
    size_t indices[3];
    int seen = 0;
    EXPECT(shmem_test(values, SHMEM_CMP_LT, 0) && shmem_test(&large, SHMEM_CMP_GT, 0));
    EXPECT(!shmem_test_all(values, 3, NULL, SHMEM_CMP_GE, 4));
    EXPECT(shmem_test_all(values, 3, ((int[]){1, 0, 0}), SHMEM_CMP_GE, 4));
    EXPECT_EQUAL(shmem_wait_until_some_vector(values, 3, indices, NULL, SHMEM_CMP_EQ, ((short[]){-1, 0, 9})),
                 2);
    EXPECT(indices[0] == 0 && indices[1] == 2);
    EXPECT(shmem_wait_until_any(values, 3, ((int[]){1, 1, 1}), SHMEM_CMP_EQ, 0) == SIZE_MAX);
    for (int i = 0; i < 100; i++)
        seen |= 1 << shmem_test_any(values, 3, NULL, SHMEM_CMP_GT, 0);
    EXPECT_EQUAL(seen, 6);
}

TEST(the_heap_grows_aligns_and_keeps_contents)
{
    enum { BLOCKS = 12 };
    uint8_t *blocks[BLOCKS] = {0};
    size_t bytes[BLOCKS] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 60; round++) {
        size_t i = random_below(&seed, BLOCKS), wanted = random_below(&seed, 4) * random_below(&seed, 900);
        blocks[i] = shmem_realloc(blocks[i], wanted);
        EXPECT(holds(blocks[i], bytes[i] < wanted ? bytes[i] : wanted, i));
        fill(blocks[i], bytes[i] = wanted, i);
    }
    size_t large = 100 << 20, alignment = 8 << 20;
    char *far = shmem_align(alignment, large);
    EXPECT(far && (uintptr_t)far % alignment == 0);
    shmem_p(far + large - 1, (char)(rank + 1), NEXT);
    shmem_barrier_all();
    EXPECT_EQUAL(far[large - 1], PREVIOUS + 1);
    shmem_free(far);
    for (size_t i = 0; i < BLOCKS; i++) {
        shmem_getmem(source, blocks[i], bytes[i], NEXT);
        EXPECT(holds(source, bytes[i], i));
        shmem_free(blocks[i]);
    }
    EXPECT(!shmem_malloc(SIZE_MAX / 2) && !shmem_calloc(SIZE_MAX / 2, 4));
}

TEST(a_pointer_reaches_exactly_the_shared_team)
{
    for (int pe = 0; pe < size; pe++) {
        const long *theirs = shmem_ptr(initialised, pe);
        EXPECT_EQUAL(theirs != NULL, shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0);
        EXPECT(!theirs || theirs[1] == 100 + pe);
    }
}

TEST(teams_and_their_contexts_number_their_own_pes)
{
    static int got = -1, own, sum;
    shmem_team_t backwards, row, column;
    shmem_ctx_t context;
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, size, NULL, 0, &row) &&
           row == SHMEM_TEAM_INVALID);
    EXPECT_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, size - 1, -1, size, NULL, 0, &backwards), 0);
    EXPECT_EQUAL(shmem_team_create_ctx(backwards, 0, &context), 0);
    shmem_p(context, &got, rank, rank);
    shmem_ctx_quiet(context);
    shmem_sync(backwards);
    EXPECT_EQUAL(got, size - 1 - rank);
    EXPECT_EQUAL(shmem_team_split_2d(backwards, 2, NULL, 0, &row, NULL, 0, &column), 0);
    EXPECT(shmem_team_my_pe(row) == got % 2 && shmem_team_my_pe(column) == got / 2);
    own = got;
    shmem_sum_reduce(column, &sum, &own, 1);
    for (int pe = got % 2; pe < size; pe += 2)
        sum -= pe;
    EXPECT_EQUAL(sum, 0);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
    shmem_team_destroy(backwards);
}

TEST(collectives_move_each_element_to_its_place)
{
    static long in[64], out[64], sync[SHMEM_SYNC_SIZE];
    for (int i = 0; i < 64; i++)
        out[i] = 100 * rank + i;
    shmem_collect(SHMEM_TEAM_WORLD, in, out, (size_t)rank);
    for (int pe = 0, at = 0; pe < size; pe++)
        for (int i = 0; i < pe; i++)
            EXPECT_EQUAL(in[at++], 100 * pe + i);
    shmem_fcollect(SHMEM_TEAM_WORLD, in, out, 2);
    for (int i = 0; i < 2 * size; i++)
        EXPECT_EQUAL(in[i], i / 2 * 100 + i % 2);
    shmem_alltoalls(SHMEM_TEAM_WORLD, in, out, 3, 2, 2);
    for (long i = 0; i < 2L * size; i++)
        EXPECT_EQUAL(in[3 * i], i / 2 * 100 + 2 * (2L * rank + i % 2));
    shmem_broadcast(SHMEM_TEAM_WORLD, in, out + 1, 1, size - 1);
    EXPECT_EQUAL(in[0], 100 * (size - 1) + 1);
    if (rank % 2)
        return;
    in[0] = -1;
    shmem_broadcast64(in, out + 7, 1, 0, 0, 1, (size + 1) / 2, sync);
    EXPECT_EQUAL(in[0], rank ? 7 : -1);
    shmem_long_max_to_all(out, out, 1, 0, 1, (size + 1) / 2, in, sync);
    EXPECT_EQUAL(out[0], (size - 1) / 2 * 200);
}

TEST(a_forked_child_has_static_data_of_its_own)
{
    pid_t child = fork();
    if (child == 0)
        _exit(initialised[2]++ == 7 ? 0 : 1);
    int result = -1;
    waitpid(child, &result, 0);
    EXPECT(result == 0 && initialised[2] == 7);
}

TEST(ends_before_mpi)
{
    shmem_finalize();
    EXPECT_EQUAL(initialised[1], 100 + rank);
}
