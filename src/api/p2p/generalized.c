// Requests for the program's own operations.
#include "api/calls.h"
#include "base/clock.h"
#include "base/memory.h"
#include "engine/request.h"

struct generalized {
    struct request request;
    struct query_callback query;
    struct free_callback free;
    struct cancel_callback cancel;
    intptr_t state;
    // MPICH's extension: the program's function that advances the operation, and completes the request.
    struct query_callback poll;
    struct task poller;
};
_Static_assert(sizeof(struct generalized) <= REQUEST_BYTES, "it is a request");

static void describe_generalized(UNUSED const struct request *request, FILE *out)
{
    fputs("for MPI_Grequest_complete", out);
}

static void query_generalized(struct request *request)
{
    const struct generalized *own = (struct generalized *)request;
    if (own->query.function)
        request->error = own->query.invoke(own->query.function, own->state, &request->status);
}

static status cancel_generalized(struct request *request)
{
    const struct generalized *own = (struct generalized *)request;
    return own->cancel.function ? own->cancel.invoke(own->cancel.function, own->state, request->done) : OK;
}

static status destroy_generalized(struct request *request)
{
    const struct generalized *own = (struct generalized *)request;
    return own->free.function ? own->free.invoke(own->free.function, own->state) : OK;
}

static const struct request_type generalized_type = {.describe = describe_generalized,
                                                     .cancel = cancel_generalized,
                                                     .query = query_generalized,
                                                     .destroy = destroy_generalized,
                                                     .completed_by_program = true};

status api_grequest_start(struct query_callback query_fn, struct free_callback free_fn,
                          struct cancel_callback cancel_fn, intptr_t extra_state, struct request **request)
{
    struct generalized *own = request_new(&generalized_type, NULL);
    own->query = query_fn;
    own->free = free_fn;
    own->cancel = cancel_fn;
    own->state = extra_state;
    own->poller = (struct task){0};
    *request = &own->request;
    return OK;
}

status api_grequest_complete(struct request *request)
{
    if (request->type != &generalized_type)
        return fail(MPI_ERR_REQUEST, "the request is not from MPI_Grequest_start");
    if (request->done)
        return fail(MPI_ERR_REQUEST, "the request is already complete");
    engine_unqueue(&((struct generalized *)request)->poller);
    if (request->on_done) // the program has freed it, and its free_fn belongs in this call
        return request_destroy(request);
    request_complete(request, OK);
    engine_notify();
    return OK;
}

// ---- MPICH's polled requests

static void poll_generalized(struct task *poller)
{
    enum { POLL_INTERVAL_NS = 10000 };
    struct generalized *own = container_of(poller, struct generalized, poller);
    uint32_t id = own->request.object.id;
    struct message_status unused = own->request.status;
    status error = own->poll.invoke(own->poll.function, own->state, &unused);
    // Completing a request that the program has freed destroys it, which changes its id.
    if (own->request.object.id != id || own->request.done)
        return;
    if (error) {
        own->query.function = NULL; // its result would replace this error
        request_complete(&own->request, fail(status_code(error), "the request's poll function failed"));
    } else {
        engine_queue_at(poller, clock_now() + POLL_INTERVAL_NS);
    }
}

// `wait_fn` only lets a waiter block in place of polling, so it is never needed.
status api_grequest_start_polled(struct query_callback query_fn, struct free_callback free_fn,
                                 struct cancel_callback cancel_fn, struct query_callback poll_fn,
                                 void *wait_fn, intptr_t extra_state, struct request **request)
{
    if (wait_fn && !poll_fn.function)
        return fail(MPI_ERR_ARG, "a request that has a wait function also needs a poll function");
    TRY(api_grequest_start(query_fn, free_fn, cancel_fn, extra_state, request));
    struct generalized *own = (struct generalized *)*request;
    own->poll = poll_fn;
    own->poller.run = poll_generalized;
    if (poll_fn.function)
        engine_queue(&own->poller);
    return OK;
}

// A class's handle is its index plus one. There is no call that frees a class.
static struct request_class {
    struct query_callback query, poll;
    struct free_callback free;
    struct cancel_callback cancel;
    void *wait;
} * classes;
static int class_count;

status api_grequest_class_create(struct query_callback query_fn, struct free_callback free_fn,
                                 struct cancel_callback cancel_fn, struct query_callback poll_fn,
                                 void *wait_fn, void *greq_class)
{
    if (!greq_class)
        return fail(MPI_ERR_ARG, "the argument 'greq_class' is a null pointer");
    classes = room_for_one_more(classes, class_count, sizeof *classes);
    classes[class_count++] = (struct request_class){query_fn, poll_fn, free_fn, cancel_fn, wait_fn};
    *(int *)greq_class = class_count;
    return OK;
}

status api_grequest_class_allocate(int greq_class, intptr_t extra_state, struct request **request)
{
    if (greq_class < 1 || greq_class > class_count)
        return fail(MPI_ERR_ARG, "%d is not from MPIX_Grequest_class_create", greq_class);
    const struct request_class *class = &classes[greq_class - 1];
    return api_grequest_start_polled(class->query, class->free, class->cancel, class->poll, class->wait,
                                     extra_state, request);
}
