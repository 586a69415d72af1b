// ranks: 2
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "windows.h"

#include <pthread.h>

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

WINDOW_TEST(threads_share_one_epoch_and_one_counter, sizeof(int))
{
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, count_up, window) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    EXPECT_EQUAL(*(int *)window->memory, rank == 0 ? size * THREADS * ROUNDS : 0);
}
