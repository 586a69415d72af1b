#include "engine/request.h"

#include "base/memory.h"

static void describe_nothing(UNUSED const struct request *request, UNUSED FILE *out)
{
}

static const struct request_type finished_type = {.describe = describe_nothing};

struct request finished_request = {
    .object = {.handles = 1, .kind = OBJECT_REQUEST}, // it never changes, and so needs no worker
    .type = &finished_type,
    .done = true,
    .active = true,
    .status = {.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
};

struct request *request_make_inactive(struct request *request)
{
    request->done = true;
    request->active = false;
    return request;
}

void *request_new_persistent(const struct request_type *type, struct object *owner)
{
    return request_make_inactive(request_new(type, owner));
}

status request_destroy(struct request *request)
{
    status result = request->type->destroy ? request->type->destroy(request) : OK;
    if (request->owner)
        object_release(request->owner);
    pool_give(&worker_in(request->object.workers)->requests, &request->object);
    return result;
}

static bool is_done(void *request)
{
    return ((struct request *)request)->done;
}

static void describe(void *subject, FILE *out)
{
    const struct request *request = subject;
    request->type->describe(request, out);
}

struct wait request_as_wait(struct request *request)
{
    return (struct wait){is_done, describe, request, .external = request->type->external};
}

void request_wait_slowly(struct request *request)
{
    if (unlikely(request->type->hasten))
        request->type->hasten(request);
    struct wait wait = request_as_wait(request);
    request->awaited = true;
    engine_wait(&wait);
}

status request_blame(const struct request *request, status error)
{
    if (unlikely(error) && request && request->owner && !current_call.error_owner) {
        object_retain(request->owner);
        current_call.error_owner = request->owner;
    }
    return error;
}

status request_report(struct request *request, struct message_status *message_status)
{
    if (unlikely(request->type->query))
        request->type->query(request);
    if (message_status)
        message_status_copy(message_status, &request->status);
    return request_blame(request, request->error);
}

status request_finish(struct request **handle, struct message_status *message_status)
{
    struct request *request = *handle;
    status result = request_report(request, message_status);
    if (unlikely(result) && request_is_suspended(request))
        return result;
    if (request->type->start) {
        request->active = false;
        return result;
    }
    *handle = NULL;
    status destroyed = request == &finished_request ? OK : request_destroy(request);
    return result ? result : destroyed;
}

// ---- Requests that the program freed before they were complete

// Destruction is a task because it may call the program's code, which `on_done` must not.
static void destroy_abandoned(struct task *task)
{
    struct worker *worker = task->worker;
    while (worker->abandoned.count > 0)
        request_destroy(worker->abandoned.requests[--worker->abandoned.count]);
}

static void dispose(struct request *request)
{
    struct worker *worker = worker_in(request->object.workers);
    if (worker->abandoned.count == worker->abandoned.capacity) {
        worker->abandoned.capacity = 2 * worker->abandoned.capacity + 16;
        worker->abandoned.requests =
            reallocate(worker->abandoned.requests, worker->abandoned.capacity, sizeof(struct request *));
    }
    worker->abandoned.requests[worker->abandoned.count++] = request;
    worker->abandoned.sweep.run = destroy_abandoned;
    worker->abandoned.sweep.worker = worker;
    engine_queue(&worker->abandoned.sweep);
}

status request_abandon(struct request *request)
{
    if (request == &finished_request)
        return OK;
    request_resume(request);
    if (!request->done && request->type->abandon)
        request->type->abandon(request);
    if (request->done)
        return request_destroy(request);
    request->object.handles = request->type->completed_by_program;
    request->on_done = dispose;
    return OK;
}
