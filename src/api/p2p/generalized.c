// Requests for the program's own operations.
#include "api/calls.h"
#include "engine/request.h"

struct generalized {
    struct request request;
    struct query_callback query;
    struct free_callback free;
    struct cancel_callback cancel;
    intptr_t state;
};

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
    *request = &own->request;
    return OK;
}

status api_grequest_complete(struct request *request)
{
    if (request->type != &generalized_type)
        return fail(MPI_ERR_REQUEST, "the request is not from MPI_Grequest_start");
    if (request->done)
        return fail(MPI_ERR_REQUEST, "the request is already complete");
    if (request->on_done) // the program has freed it, and its free_fn belongs in this call
        return request_destroy(request);
    request_complete(request, OK);
    engine_notify();
    return OK;
}
