// Starting, cancelling and freeing requests.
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
    if (request->type->partitioned && !request->done)
        return request_blame(request, fail(MPI_ERR_REQUEST, "a partitioned operation cannot be cancelled"));
    request_resume(request);
    return request->active && request->type->cancel ? request_blame(request, request->type->cancel(request))
                                                    : OK;
}

status api_request_free(struct request **request)
{
    struct request *freed = *request;
    if (freed->type->collective && !freed->done)
        return request_blame(
            freed, fail(MPI_ERR_REQUEST, "an active collective request cannot be freed; wait for it"));
    if (freed->type->partitioned && !freed->done)
        return request_blame(
            freed, fail(MPI_ERR_REQUEST, "an active partitioned request cannot be freed; wait for it"));
    *request = NULL;
    return request_abandon(freed);
}
