#include "io/worker.h"

#include "comm/gate.h"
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

static bool start(struct worker *worker)
{
    reap(worker);
    return worker->started = own_thread_start(&worker->thread, work, worker) == 0;
}

// Returns whether the worker was idle.
static bool append(struct worker *worker, struct chore *chore)
{
    bool was_idle = !worker->busy;
    if (was_idle)
        list_init(&worker->chores);
    chore->call = current_call;
    list_append(&worker->chores, &chore->link);
    worker->busy = true;
    return was_idle;
}

void worker_add(struct worker *worker, struct chore *chore)
{
    if (!append(worker, chore) && !worker->starter.queued)
        return;
    engine_unqueue(&worker->starter);
    if (!start(worker))
        do_chores(worker);
}

static void start_late(struct task *task)
{
    if (!start(container_of(task, struct worker, starter)))
        die("cannot start a thread for a nonblocking file call; see ulimit -u");
}

void worker_add_short(struct worker *worker, struct chore *chore)
{
    if (worker->busy) {
        worker_add(worker, chore);
        return;
    }
    append(worker, chore);
    threads_enable();
    worker->starter = (struct task){.run = start_late, .on_any_thread = true};
    engine_queue(&worker->starter);
    engine_notify();
}

// Other threads may add chores while this one runs.
void worker_take_back(struct worker *worker, struct chore *chore)
{
    if (!worker->starter.queued || worker->chores.next != &chore->link)
        return;
    engine_unqueue(&worker->starter);
    list_remove(&chore->link);
    chore->run(chore);
    worker->busy = !list_is_empty(&worker->chores);
    if (worker->busy)
        engine_queue(&worker->starter);
    engine_notify();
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
