#include "io/async.h"

#include "engine/threads.h"

static THREAD_LOCAL bool is_own_thread;

bool async_is_own_thread(void)
{
    return is_own_thread;
}

static void run_calls(struct async_queue *queue)
{
    while (!list_is_empty(&queue->calls)) {
        struct async_call *call = container_of(queue->calls.next, struct async_call, link);
        list_remove(&call->link);
        current_call.name = call->origin.name;
        call->run(call);
        engine_notify();
    }
    queue->busy = false;
}

static void *work(void *queue)
{
    is_own_thread = true;
    engine_enter(MAIN_WORKER);
    run_calls(queue);
    own_thread_end();
    return NULL;
}

// The join cannot deadlock: the thread of a queue that is not busy has given up the lock for the last time.
static void reap(struct async_queue *queue)
{
    if (queue->started)
        pthread_join(queue->thread, NULL);
    queue->started = false;
}

static bool start(struct async_queue *queue)
{
    reap(queue);
    return queue->started = own_thread_start(&queue->thread, work, queue) == 0;
}

// Returns whether the queue was idle.
static bool append(struct async_queue *queue, struct async_call *call)
{
    bool was_idle = !queue->busy;
    if (was_idle)
        list_init(&queue->calls);
    call->origin = current_call;
    list_append(&queue->calls, &call->link);
    queue->busy = true;
    return was_idle;
}

void async_add(struct async_queue *queue, struct async_call *call)
{
    if (!append(queue, call) && !queue->starter.queued)
        return;
    engine_unqueue(&queue->starter);
    if (!start(queue))
        run_calls(queue);
}

static void start_late(struct task *task)
{
    if (!start(container_of(task, struct async_queue, starter)))
        die("cannot start a thread for a nonblocking file call; see ulimit -u");
}

void async_add_short(struct async_queue *queue, struct async_call *call)
{
    if (queue->busy) {
        async_add(queue, call);
        return;
    }
    append(queue, call);
    queue->starter = (struct task){.run = start_late, .on_any_thread = true};
    engine_queue(&queue->starter);
    engine_notify();
}

// Other threads may add calls while this one runs.
void async_take_back(struct async_queue *queue, struct async_call *call)
{
    if (!queue->starter.queued || queue->calls.next != &call->link)
        return;
    engine_unqueue(&queue->starter);
    list_remove(&call->link);
    call->run(call);
    queue->busy = !list_is_empty(&queue->calls);
    if (queue->busy)
        engine_queue(&queue->starter);
    engine_notify();
}

static bool is_idle(void *queue)
{
    return !((struct async_queue *)queue)->busy;
}

static void describe(UNUSED void *queue, FILE *out)
{
    fputs("for the file's earlier nonblocking calls", out);
}

void async_finish(struct async_queue *queue)
{
    if (queue->busy)
        engine_wait(&(struct wait){.is_over = is_idle, .describe = describe, .subject = queue});
    reap(queue);
}
