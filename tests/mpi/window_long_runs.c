// ranks: 1 3
// Puts and gets that are long enough for a network to do by itself, which it does from the second epoch on.
#include "windows.h"

enum { RUN = 20011, RUNS = 3, MARGIN = 5, INTS = RUNS * RUN + 2 * MARGIN, ROUNDS = 3 };

static int outgoing[RUNS][RUN], incoming[RUNS][RUN];

static int value_of(int origin, int round, int index)
{
    return (origin * ROUNDS + round) * INTS + index + 1;
}

static void put_runs(const struct test_window *window, int round, MPI_Request *requests)
{
    for (int run = 0; run < RUNS; run++) {
        MPI_Aint at = int_at(window, NEXT, MARGIN + run * RUN);
        for (int i = 0; i < RUN; i++)
            outgoing[run][i] = value_of(rank, round, run * RUN + i);
        if (requests)
            MPI_Rput(outgoing[run], RUN, MPI_INT, NEXT, at, RUN, MPI_INT, window->handle, &requests[run]);
        else
            MPI_Put(outgoing[run], RUN, MPI_INT, NEXT, at, RUN, MPI_INT, window->handle);
    }
}

static void get_runs(const struct test_window *window)
{
    for (int run = 0; run < RUNS; run++)
        MPI_Get(incoming[run], RUN, MPI_INT, NEXT, int_at(window, NEXT, MARGIN + run * RUN), RUN, MPI_INT,
                window->handle);
}

static void expect_own_runs_back(int round)
{
    for (int i = 0; i < RUNS * RUN; i++)
        EXPECT_EQUAL(incoming[i / RUN][i % RUN], value_of(rank, round, i));
}

static void expect_runs_in_window(const struct test_window *window, int round)
{
    const int *memory = window->memory;
    for (int i = -MARGIN; i < INTS - MARGIN; i++)
        EXPECT_EQUAL(memory[MARGIN + i], i >= 0 && i < RUNS * RUN ? value_of(PREVIOUS, round, i) : 0);
}

WINDOW_TEST(long_runs_arrive_by_each_fence, INTS * sizeof(int))
{
    MPI_Win_fence(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        put_runs(window, round, NULL);
        MPI_Win_fence(0, win);
        expect_runs_in_window(window, round);
        get_runs(window);
        MPI_Win_fence(0, win);
        expect_own_runs_back(round);
    }
}

WINDOW_TEST(long_runs_have_arrived_when_the_exposure_ends, INTS * sizeof(int))
{
    MPI_Group origins = group_of(PREVIOUS), targets = group_of(NEXT);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_post(origins, 0, win);
        MPI_Win_start(targets, 0, win);
        put_runs(window, round, NULL);
        MPI_Win_complete(win);
        MPI_Win_wait(win);
        expect_runs_in_window(window, round);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

WINDOW_TEST(a_long_puts_source_is_free_once_its_request_is_done, INTS * sizeof(int))
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[RUNS];
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
        put_runs(window, round, requests);
        MPI_Waitall(RUNS, requests, MPI_STATUSES_IGNORE);
        memset(outgoing, 0, sizeof outgoing);
        MPI_Win_flush(NEXT, win);
        get_runs(window);
        MPI_Win_unlock(NEXT, win);
        expect_own_runs_back(round);
    }
}

// Under an exclusive lock, the network may do the replacing and the reading, but not the adding.
WINDOW_TEST(long_updates_take_effect_in_order, INTS * sizeof(int))
{
    MPI_Aint at = int_at(window, NEXT, MARGIN);
    const int *first = outgoing[0], *added = outgoing[1];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2 * RUN; i++)
            outgoing[i / RUN][i % RUN] = value_of(rank, round, i);
        MPI_Accumulate(first, RUN, MPI_INT, NEXT, at, RUN, MPI_INT, MPI_REPLACE, win);
        MPI_Accumulate(added, RUN, MPI_INT, NEXT, at, RUN, MPI_INT, MPI_SUM, win);
        MPI_Get_accumulate(NULL, 0, MPI_INT, incoming[0], RUN, MPI_INT, NEXT, at, RUN, MPI_INT, MPI_NO_OP,
                           win);
        MPI_Win_flush(NEXT, win);
        MPI_Get_accumulate(NULL, 0, MPI_INT, incoming[1], RUN, MPI_INT, NEXT, at, RUN, MPI_INT, MPI_NO_OP,
                           win);
        MPI_Accumulate(added, 1, MPI_INT, NEXT, at, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_flush(NEXT, win);
        for (int i = 0; i < 2 * RUN; i++)
            EXPECT_EQUAL(incoming[i / RUN][i % RUN], first[i % RUN] + added[i % RUN]);
    }
    MPI_Win_unlock(NEXT, win);
}
