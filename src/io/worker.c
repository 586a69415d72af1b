#include "io/worker.h"

#include "comm/own_thread.h"

static THREAD_LOCAL bool is_worker;

bool worker_is_current(void)
{
    return is_worker;
}

static void do_chores(struct worker *worker)
{
    while (!list_is_empty(&worker->chores)) {
        struct chore *chore = container_of(worker->chores.next, struct chore, link);
        list_remove(&chore->link);
        current_call.name = chore->call.name;
        chore->run(chore);
        engine_notify();
    }
    worker->busy = false;
}

static void *work(void *worker)
{
    is_worker = true;
    engine_lock();
    do_chores(worker);
    own_thread_end();
    return NULL;
}

// A thread that is no longer busy has given up the lock for the last time.
static void reap(struct worker *worker)
{
    if (worker->started)
        pthread_join(worker->thread, NULL);
    worker->started = false;
}

void worker_add(struct worker *worker, struct chore *chore)
{
    if (!worker->busy)
        list_init(&worker->chores);
    chore->call = current_call;
    list_append(&worker->chores, &chore->link);
    if (worker->busy)
        return;
    worker->busy = true;
    reap(worker);
    worker->started = own_thread_start(&worker->thread, work, worker) == 0;
    if (!worker->started)
        do_chores(worker);
}

static bool is_idle(void *worker)
{
    return !((struct worker *)worker)->busy;
}

static void describe(UNUSED void *worker, FILE *out)
{
    fputs("for the file's earlier nonblocking calls", out);
}

void worker_finish(struct worker *worker)
{
    if (worker->busy)
        engine_wait(&(struct wait){.is_over = is_idle, .describe = describe, .subject = worker});
    reap(worker);
}
