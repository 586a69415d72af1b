// No thread is left asleep with nobody to watch for it, even if every thread that wakes goes away at once.
#include "base/clock.h"
#include "engine/internal.h"

#include <pthread.h>
#include <sched.h>

enum { THREADS = 3 };
static int asleep;
static bool outslept;

static bool never(UNUSED void *subject)
{
    return false;
}

static const struct wait endless = {.is_over = never};

static void *sleep_once(UNUSED void *argument)
{
    const int64_t limit = 20 * SECOND, start = clock_now();
    engine_lock();
    asleep++;
    sleeper_sleep(&(struct sleeper){.wait = &endless, .workers = MAIN_WORKER}, limit);
    outslept |= clock_now() - start >= limit;
    engine_unlock();
    return NULL;
}

int main(void)
{
    struct sleeper watcher = {.wait = &endless, .workers = MAIN_WORKER};
    pthread_t threads[THREADS];
    if (watches_start() != OK || sleepers_start() != OK)
        return 1;
    engine_lock();
    sleeper_take_watches(&watcher);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, sleep_once, NULL);
    while (asleep < THREADS) {
        engine_unlock();
        sched_yield();
        engine_lock();
    }
    sleeper_leave_watches(&watcher);
    engine_unlock();
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (outslept)
        fputs("a thread slept on after the watches fell vacant\n", stderr);
    return outslept;
}
