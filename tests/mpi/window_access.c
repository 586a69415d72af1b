// ranks: 1 2 4
#include "windows.h"

#include <sched.h>

enum { LONG_COUNT = 140000 };
static int out[LONG_COUNT], in[LONG_COUNT];

WINDOW_TEST(puts_and_gets_of_every_length_arrive_by_the_next_fence, sizeof out)
{
    const int *own = window->memory;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    for (int count = 1; count <= LONG_COUNT; count *= 14) {
        for (int i = 0; i < count; i++)
            out[i] = rank + i * count;
        MPI_Put(out, count, MPI_INT, NEXT, int_at(window, NEXT, 1), count, MPI_INT, win);
        MPI_Win_fence(0, win);
        MPI_Get(in, count, MPI_INT, NEXT, int_at(window, NEXT, 1), count, MPI_INT, win);
        for (int i = 0; i < count; i++)
            EXPECT_EQUAL(own[i + 1], PREVIOUS + i * count);
        EXPECT(own[0] == 0 && own[count + 1] == 0);
        MPI_Win_fence(0, win);
        EXPECT(memcmp(in, out, (size_t)count * sizeof(int)) == 0);
    }
}

WINDOW_TEST(accesses_have_arrived_when_the_exposure_ends, 2 * sizeof(int))
{
    MPI_Group origin = group_of(PREVIOUS), target = group_of(NEXT);
    for (int round = 1; round <= 10; round++) {
        int value = 100 * rank + round, over = 0;
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Put(&value, 1, MPI_INT, NEXT, int_at(window, NEXT, 0), 1, MPI_INT, win);
        MPI_Accumulate(&round, 1, MPI_INT, NEXT, int_at(window, NEXT, 1), 1, MPI_INT, MPI_SUM, win);
        MPI_Win_complete(win);
        while (round % 2 && !over)
            MPI_Win_test(win, &over);
        if (!over)
            MPI_Win_wait(win);
        EXPECT_EQUAL(((int *)window->memory)[0], 100 * PREVIOUS + round);
        EXPECT_EQUAL(((int *)window->memory)[1], round * (round + 1) / 2);
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static int read_int(const struct test_window *window, int target, int index)
{
    int value = -1;
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->handle);
    MPI_Get(&value, 1, MPI_INT, target, int_at(window, target, index), 1, MPI_INT, window->handle);
    MPI_Win_unlock(target, window->handle);
    return value;
}

WINDOW_TEST(exclusive_locks_exclude_writers_and_readers, 2 * sizeof(int))
{
    enum { ROUNDS = 20 };
    for (int round = 0; round < ROUNDS; round++) {
        int pair[2];
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(pair, 1, MPI_INT, 0, int_at(window, 0, 0), 1, MPI_INT, win);
        MPI_Win_flush(0, win);
        pair[0]++;
        for (int i = 0; i < 2; i++) {
            MPI_Put(pair, 1, MPI_INT, 0, int_at(window, 0, i), 1, MPI_INT, win);
            MPI_Win_flush(0, win);
        }
        MPI_Win_unlock(0, win);

        MPI_Win_lock_all(0, win);
        MPI_Get(pair, 2, MPI_INT, 0, int_at(window, 0, 0), 2, MPI_INT, win);
        MPI_Win_unlock_all(win);
        EXPECT_EQUAL(pair[0], pair[1]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQUAL(read_int(window, 0, 0), ROUNDS * size);
}

WINDOW_TEST(long_and_short_accumulates_are_atomic_and_ordered, sizeof out)
{
    enum { ROUNDS = 6, HOT = LONG_COUNT / 2, STEP = 1000 };
    int step = STEP, old[ROUNDS];
    for (int i = 0; i < LONG_COUNT; i++)
        out[i] = 1;
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(out, LONG_COUNT, MPI_INT, 0, int_at(window, 0, 0), LONG_COUNT, MPI_INT, MPI_SUM, win);
        MPI_Fetch_and_op(&step, &old[round], MPI_INT, 0, int_at(window, 0, HOT), MPI_SUM, win);
    }
    MPI_Win_flush_all(win);
    for (int round = 1; round < ROUNDS; round++)
        EXPECT(old[round] > old[round - 1] + STEP);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, in, LONG_COUNT, MPI_INT, 0, int_at(window, 0, 0),
                       LONG_COUNT, MPI_INT, MPI_NO_OP, win);
    MPI_Win_unlock_all(win);
    for (int i = 0; i < LONG_COUNT; i++)
        EXPECT_EQUAL(in[i], size * ROUNDS * (i == HOT ? 1 + STEP : 1));
}

// Up to 4 aligned elements go by CPU atomics, and the rest under a lock, as a long double always does.
#define RACE_ON(type, datatype)                                                                              \
    do {                                                                                                     \
        type ones[6] = {1, 1, 1, 1, 1, 1}, sums[6];                                                          \
        for (int round = 0; round < 6 * ROUNDS; round++) {                                                   \
            int count = 1 + (round + rank) % 6;                                                              \
            if (count == 1)                                                                                  \
                MPI_Fetch_and_op(ones, sums, datatype, 0, at, MPI_SUM, win);                                 \
            else                                                                                             \
                MPI_Accumulate(ones, count, datatype, 0, at, count, datatype, MPI_SUM, win);                 \
        }                                                                                                    \
        MPI_Win_flush(0, win);                                                                               \
        MPI_Barrier(MPI_COMM_WORLD);                                                                         \
        MPI_Get_accumulate(NULL, 0, datatype, sums, 6, datatype, 0, at, 6, datatype, MPI_NO_OP, win);        \
        MPI_Win_flush(0, win);                                                                               \
        for (int i = 0; i < 6; i++)                                                                          \
            EXPECT(sums[i] == (type)(size * ROUNDS * (6 - i)));                                              \
        at += 128;                                                                                           \
    } while (0)

WINDOW_TEST(cpu_atomics_and_vector_code_lose_no_update, 5 * 128)
{
    enum { ROUNDS = 15 };
    MPI_Aint at = window->starts[0];
    MPI_Win_lock_all(0, win);
    RACE_ON(uint8_t, MPI_UINT8_T);
    RACE_ON(short, MPI_SHORT);
    RACE_ON(float, MPI_FLOAT);
    RACE_ON(int64_t, MPI_INT64_T);
    RACE_ON(long double, MPI_LONG_DOUBLE);
    MPI_Win_unlock_all(win);
}

// From the second round on, a remote origin sends its accesses before it has the lock.
WINDOW_TEST(brief_exclusive_epochs_exclude_one_another, 2 * sizeof(int))
{
    for (int round = 0; round < 30; round++) {
        int mine = round * size + rank, seen[2] = {-1, -2};
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        for (int i = 0; i < 2; i++)
            MPI_Fetch_and_op(&mine, &seen[i], MPI_INT, 0, int_at(window, 0, i), MPI_REPLACE, win);
        MPI_Win_unlock(0, win);
        EXPECT_EQUAL(seen[0], seen[1]);
    }
}

// A target reads a long get while its reply leaves, so the unlock must not go with it.
WINDOW_TEST(a_brief_epochs_get_sees_no_later_epochs_put, sizeof out)
{
    for (int round = 0; round < 12; round++) {
        int count = round % 3 ? LONG_COUNT : 2, mine = round * size + rank, ends[] = {0, LONG_COUNT - 1};
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        for (int i = 0; i < 2; i++)
            MPI_Put(&mine, 1, MPI_INT, 0, int_at(window, 0, ends[i]), 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Get(in, count, MPI_INT, 0, int_at(window, 0, 0), count, MPI_INT, win);
        MPI_Win_unlock(0, win);
        EXPECT_EQUAL(in[count - 1], count == LONG_COUNT ? in[0] : 0);
    }
}

WINDOW_TEST(compare_and_swap_has_one_winner, sizeof(int))
{
    int mine = rank + 1, zero = 0, old = -1, winners = 0;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    MPI_Compare_and_swap(&mine, &zero, &old, MPI_INT, 0, int_at(window, 0, 0), win);
    MPI_Win_unlock_all(win);
    MPI_Allreduce(&(int){old == 0}, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQUAL(winners, 1);
    EXPECT_EQUAL(read_int(window, 0, 0), old ? old : mine);
}

WINDOW_TEST(many_unflushed_accesses_all_arrive, sizeof out)
{
    enum { ACCESSES = 1500 };
    MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win);
    for (int i = 0; i < ACCESSES; i++) {
        out[i] = i + 1;
        MPI_Fetch_and_op(&out[i], &in[i], MPI_INT, NEXT, int_at(window, NEXT, 0), MPI_REPLACE, win);
    }
    MPI_Win_unlock(NEXT, win);
    for (int i = 0; i < ACCESSES; i++)
        EXPECT_EQUAL(in[i], i);
}

WINDOW_TEST(requests_complete_without_a_flush, sizeof out)
{
    MPI_Request request;
    MPI_Aint start = int_at(window, NEXT, 0);
    for (int i = 0; i < LONG_COUNT; i++)
        out[i] = i;
    MPI_Win_lock_all(0, win);
    MPI_Rput(out, LONG_COUNT, MPI_INT, NEXT, start, LONG_COUNT, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(NEXT, win);
    MPI_Raccumulate(out, LONG_COUNT, MPI_INT, NEXT, start, LONG_COUNT, MPI_INT, MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Rget_accumulate(out, LONG_COUNT, MPI_INT, in, LONG_COUNT, MPI_INT, NEXT, start, LONG_COUNT, MPI_INT,
                        MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG_COUNT; i++)
        EXPECT_EQUAL(in[i], 2 * i);
    MPI_Win_flush(NEXT, win);
    MPI_Rget(in, LONG_COUNT, MPI_INT, NEXT, start, LONG_COUNT, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG_COUNT; i++)
        EXPECT_EQUAL(in[i], 3 * i);
    MPI_Win_unlock_all(win);
}

static MPI_Datatype every_nth_int(int count, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

// Each rank works on the next one's window, and on a model of it. Strides may run backwards.
WINDOW_TEST(random_strided_accesses_match_a_model, sizeof out)
{
    static int model[LONG_COUNT];
    memset(model, 0, sizeof model);
    uint64_t seed = (uint64_t)window->kind + 1;
    int target = NEXT;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    for (int round = 0; round < 24; round++) {
        int count = 1 + (int)random_below(&seed, round % 3 ? 50 : LONG_COUNT / 2);
        int near = 1 + (int)random_below(&seed, 2), far = (int[]){1, 2, -2}[random_below(&seed, 3)];
        int first = far < 0 ? LONG_COUNT - 1 : 0, call = round % 4;
        MPI_Datatype here = every_nth_int(count, near), there = every_nth_int(count, far);
        MPI_Aint start = int_at(window, target, first);
        for (int i = 0; i < count * near; i++)
            out[i] = (int)random_below(&seed, 1000);
        if (call == 0)
            MPI_Put(out, 1, here, target, start, 1, there, win);
        else if (call == 1)
            MPI_Accumulate(out, 1, here, target, start, 1, there, MPI_SUM, win);
        else if (call == 2)
            MPI_Get_accumulate(out, 1, here, in, 1, here, target, start, 1, there, MPI_SUM, win);
        else
            MPI_Get(in, 1, here, target, start, 1, there, win);
        MPI_Type_free(&here);
        MPI_Type_free(&there);
        MPI_Win_flush(target, win);
        for (long i = 0; i < count; i++) {
            int *cell = &model[first + i * far];
            EXPECT(call < 2 || in[i * near] == *cell);
            *cell = (call == 0 ? 0 : *cell) + (call == 3 ? 0 : out[i * near]);
        }
    }
    MPI_Get(in, LONG_COUNT, MPI_INT, target, int_at(window, target, 0), LONG_COUNT, MPI_INT, win);
    MPI_Win_unlock(target, win);
    EXPECT(memcmp(in, model, sizeof model) == 0);
}

struct located {
    double value;
    int where;
};
enum { PAIRS = 6000 };

WINDOW_TEST(maxloc_finds_the_owners_among_pairs_with_padding, PAIRS * sizeof(struct located))
{
    static struct located pairs[PAIRS];
    for (int i = 0; i < PAIRS; i++)
        pairs[i] = (struct located){i % size == rank ? i + 2 : 1, rank};
    MPI_Win_fence(0, win);
    MPI_Accumulate(pairs, PAIRS, MPI_DOUBLE_INT, 0, window->starts[0], PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC,
                   win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    const struct located *best = window->memory;
    for (int i = 0; i < PAIRS && rank == 0; i++)
        EXPECT(best[i].value == i + 2 && best[i].where == i % size);
}

WINDOW_TEST(accumulates_at_an_odd_address_lose_no_update, 32)
{
    double value = 1.5;
    MPI_Win_fence(0, win);
    MPI_Accumulate(&value, 1, MPI_DOUBLE, 0, window->starts[0] + 3, 1, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_fence(0, win);
    memcpy(&value, (char *)window->memory + 3, sizeof value);
    EXPECT(value == (rank == 0 ? 1.5 * size : 0));
}

WINDOW_TEST(compare_and_swap_at_an_odd_address_swaps_only_on_a_match, 8)
{
    int values[] = {5, 7, 9}, zero = 0, old[3];
    MPI_Aint at = window->starts[NEXT] + 1;
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < 3; i++)
        MPI_Compare_and_swap(&values[i], &zero, &old[i], MPI_INT, NEXT, at, win);
    MPI_Win_unlock_all(win);
    EXPECT(old[0] == 0 && old[1] == 5 && old[2] == 5);
}

// It races with the library on purpose, as MPI's unified memory model allows.
__attribute__((no_sanitize("thread"), noinline)) static void await_nonzero(const volatile int *flag)
{
    while (!*flag)
        sched_yield();
}

// The target makes no MPI call until the origin's work shows in its memory.
WINDOW_TEST(origin_finishes_while_its_target_computes, 2 * sizeof(int))
{
    if (rank == size - 1) {
        int one = 1, old = -1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 0, int_at(window, 0, 1), MPI_SUM, win);
        MPI_Win_unlock(0, win);
        EXPECT_EQUAL(old + read_int(window, 0, 1), 1);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Put(&one, 1, MPI_INT, 0, int_at(window, 0, 0), 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    if (rank == 0)
        await_nonzero(window->memory);
}

// A rank keeps the blocks and mappings of freed windows, so a later window must never see an earlier one's.
TEST(windows_that_reuse_memory_reach_their_own_targets)
{
    enum { ALIVE = 3, ROUNDS = 40 };
    MPI_Win windows[ALIVE];
    int *memory[ALIVE];
    for (int round = 0; round < ROUNDS + ALIVE; round++) {
        int slot = round % ALIVE, count = 1 + (round + rank) * 7 % 5 * 1500;
        int last_of_next = (round + NEXT) * 7 % 5 * 1500;
        if (round >= ALIVE) {
            EXPECT_EQUAL(memory[slot][0], round - ALIVE);
            MPI_Win_free(&windows[slot]);
        }
        if (round >= ROUNDS)
            continue;
        MPI_Win_allocate(count * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                         &memory[slot], &windows[slot]);
        memory[slot][0] = memory[slot][count - 1] = -1;
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, windows[slot]);
        MPI_Accumulate(&round, 1, MPI_INT, NEXT, 0, 1, MPI_INT, MPI_REPLACE, windows[slot]);
        MPI_Accumulate(&round, 1, MPI_INT, NEXT, last_of_next, 1, MPI_INT, MPI_REPLACE, windows[slot]);
        MPI_Win_unlock(NEXT, windows[slot]);
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_EQUAL(memory[slot][count - 1], round);
    }
}
