// The workers' locks.
#include "engine/internal.h"

#include <time.h>

#define WORKER(number)                                                                                       \
    {                                                                                                        \
        .sources = EMPTY_LIST(workers[number].sources), .tasks = EMPTY_LIST(workers[number].tasks),          \
        .timers = EMPTY_LIST(workers[number].timers), .self = 1U << (number),                                \
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP                                                        \
    }

struct worker workers[WORKERS_MAX] = {WORKER(0)};
_Atomic worker_set workers_in_use = MAIN_WORKER;
bool engine_is_threaded;
THREAD_LOCAL struct call current_call = {.workers = EVERY_WORKER};
THREAD_LOCAL worker_set familiar_workers;

void worker_prepare(struct worker *worker)
{
    *worker = (struct worker)WORKER(worker - workers);
}

void worker_start(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    workers_in_use |= worker->self;
}

void engine_enable_lock(void)
{
    if (engine_is_threaded)
        return;
    sleepers_start();
    engine_is_threaded = true;
    workers_lock();
}

static ALWAYS_INLINE void lock(struct worker *worker)
{
    if (likely(pthread_mutex_trylock(&worker->lock) == 0))
        return;
    atomic_fetch_add_explicit(&worker->contenders, 1, memory_order_relaxed);
    pthread_mutex_lock(&worker->lock);
    atomic_fetch_sub_explicit(&worker->contenders, 1, memory_order_relaxed);
}

// Which workers are in use is settled only once the main one is held.
void workers_lock(void)
{
    if (current_call.workers != EVERY_WORKER)
        familiar_workers |= current_call.workers;
    if (current_call.workers & MAIN_WORKER)
        lock(main_worker);
    worker_set others = held_workers() & ~MAIN_WORKER;
    each_worker(worker, others)
        lock(worker);
}

void workers_release(worker_set set)
{
    sleepers_wake_concerned();
    for (; set; set &= set - 1)
        pthread_mutex_unlock(&worker_in(set)->lock);
}

void workers_unlock(void)
{
    workers_release(held_workers());
}

worker_set engine_hold(worker_set set)
{
    worker_set before = current_call.workers;
    if (held_workers() & set & MAIN_WORKER && held_workers() == (set & workers_in_use)) {
        current_call.workers = set;
    } else {
        engine_unlock();
        engine_enter(set);
    }
    return before;
}

bool lock_is_wanted(void)
{
    worker_set held = held_workers();
    each_worker(worker, held)
        if (atomic_load_explicit(&worker->contenders, memory_order_relaxed))
            return true;
    return false;
}

bool engine_lock_at_exit(void)
{
    if (!engine_is_threaded)
        return true;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    current_call.workers = 0;
    each_worker(worker, workers_in_use) {
        atomic_fetch_add_explicit(&worker->contenders, 1, memory_order_relaxed);
        bool taken = pthread_mutex_timedlock(&worker->lock, &limit) == 0;
        atomic_fetch_sub_explicit(&worker->contenders, 1, memory_order_relaxed);
        if (!taken) {
            workers_unlock();
            return false;
        }
        current_call.workers |= worker->self;
    }
    return true;
}
