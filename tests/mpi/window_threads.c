// ranks: 3
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "windows.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, ROUNDS = 40 };

static void *count_up(void *argument)
{
    const struct test_window *window = argument;
    int one = 1, last = -1;
    for (int round = 0; round < ROUNDS; round++) {
        int old = -1;
        MPI_Fetch_and_op(&one, &old, MPI_INT, 0, int_at(window, 0, 0), MPI_SUM, window->handle);
        MPI_Win_flush(0, window->handle);
        EXPECT(old > last);
        last = old;
    }
    return NULL;
}

// Each thread has an int of its own on every target, and comes back to a target only after other flushes.
static void *put_and_read_back(void *argument)
{
    static atomic_int started;
    const struct test_window *window = argument;
    int own = rank * THREADS + started++ % THREADS;
    for (int round = 1; round <= ROUNDS; round++) {
        int target = (own + round) % size, got = 0;
        MPI_Put(&round, 1, MPI_INT, target, int_at(window, target, own), 1, MPI_INT, window->handle);
        MPI_Win_flush_all(window->handle);
        MPI_Get(&got, 1, MPI_INT, target, int_at(window, target, own), 1, MPI_INT, window->handle);
        MPI_Win_flush_all(window->handle);
        EXPECT_EQUAL(got, round);
    }
    return NULL;
}

static void run_in_one_epoch(void *(*run)(void *), struct test_window *window)
{
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, window->handle);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, run, window) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(window->handle);
}

WINDOW_TEST(threads_share_one_epoch_and_one_counter, sizeof(int))
{
    run_in_one_epoch(count_up, window);
    MPI_Win_fence(0, win);
    EXPECT_EQUAL(*(int *)window->memory, rank == 0 ? size * THREADS * ROUNDS : 0);
}

TEST(each_threads_flush_of_all_completes_its_accesses_to_changing_targets)
{
    struct test_window window = open_window(DYNAMIC, (MPI_Aint)sizeof(int) * size * THREADS);
    run_in_one_epoch(put_and_read_back, &window);
    close_window(&window);
}
