#include "engine/internal.h"

#define WORKER(number)                                                                                       \
    {                                                                                                        \
        .sources = EMPTY_LIST(workers[number].sources), .tasks = EMPTY_LIST(workers[number].tasks),          \
        .timers = EMPTY_LIST(workers[number].timers),                                                        \
        .idle_sources = EMPTY_LIST(workers[number].idle_sources), .self = 1U << (number),                    \
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP                                                        \
    }

struct worker workers[WORKERS_MAX] = {WORKER(0)};
_Atomic worker_set workers_in_use = MAIN_WORKER;

void worker_prepare(struct worker *worker)
{
    *worker = (struct worker)WORKER(worker - workers);
}

void worker_start(struct worker *worker)
{
    // No other thread knows this worker yet, so the lock order does not matter here.
    if (pthread_mutex_trylock(&worker->lock) != 0)
        die("a worker was in use before it started");
    workers_in_use |= worker->self;
}
