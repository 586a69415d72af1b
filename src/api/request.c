// Starting, cancelling and freeing requests, generalized requests, and the fields of a status.
#include "engine/request.h"
#include "api/calls.h"
#include "api/checks.h"

static status start(struct request *request)
{
    if (!request || !request->type->start)
        return fail(MPI_ERR_REQUEST,
                    request ? "the request is not persistent" : "the request is MPI_REQUEST_NULL");
    if (request->active)
        return fail(MPI_ERR_REQUEST, "the request is still active; complete it before starting it again");
    request_init(request, request->type, request->owner);
    status result = request->type->start(request);
    if (result)
        request_make_inactive(request);
    return result;
}

status api_start(struct request **request)
{
    return request_blame(*request, start(*request));
}

status api_startall(int count, struct request **array_of_requests)
{
    TRY(check_array(array_of_requests, count, "requests"));
    for (int i = 0; i < count; i++)
        TRY(api_start(&array_of_requests[i]));
    return OK;
}

status api_cancel(struct request *request)
{
    if (request->type->collective)
        return request_blame(request, fail(MPI_ERR_REQUEST, "a collective operation cannot be cancelled"));
    return request->active && request->type->cancel ? request_blame(request, request->type->cancel(request))
                                                    : OK;
}

status api_request_free(struct request **request)
{
    struct request *freed = *request;
    if (freed->type->collective && freed->active)
        return request_blame(
            freed, fail(MPI_ERR_REQUEST, "an active collective request cannot be freed; wait for it"));
    *request = NULL;
    return request_abandon(freed);
}

// ---- Generalized requests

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

// ---- Statuses

status api_test_cancelled(const struct message_status *message_status, bool *flag)
{
    *flag = message_status->cancelled;
    return OK;
}

status api_status_set_cancelled(struct message_status *message_status, bool flag)
{
    message_status->cancelled = flag;
    return OK;
}

status api_status_get_source(const struct message_status *message_status, int *source)
{
    *source = message_status->source;
    return OK;
}

status api_status_set_source(struct message_status *message_status, int source)
{
    message_status->source = source;
    return OK;
}

status api_status_get_tag(const struct message_status *message_status, int *tag)
{
    *tag = message_status->tag;
    return OK;
}

status api_status_set_tag(struct message_status *message_status, int tag)
{
    message_status->tag = tag;
    return OK;
}

status api_status_get_error(const struct message_status *message_status, int *err)
{
    *err = message_status->error;
    return OK;
}

status api_status_set_error(struct message_status *message_status, int err)
{
    message_status->error = err;
    return OK;
}
