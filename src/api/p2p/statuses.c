// Reading and setting what a status holds.
#include "api/calls.h"
#include "datatype/signature.h"
#include "engine/request.h"

#include <inttypes.h>

static status check_status(const struct message_status *message_status)
{
    return message_status ? OK : fail(MPI_ERR_ARG, "the status is MPI_STATUS_IGNORE");
}

status api_get_count(const struct message_status *message_status, struct datatype *type, int64_t *count)
{
    TRY(check_status(message_status));
    if (type->size == 0)
        *count = message_status->bytes == 0 ? 0 : MPI_UNDEFINED;
    else
        *count = message_status->bytes % type->size == 0 ? message_status->bytes / type->size : MPI_UNDEFINED;
    return OK;
}

status api_get_elements(const struct message_status *message_status, struct datatype *type, int64_t *count)
{
    TRY(check_status(message_status));
    int64_t rest = 0;
    int64_t values = datatype_measure(type, message_status->bytes, MEASURE_BYTES, MEASURE_BASICS, &rest);
    *count = rest == 0 ? values : MPI_UNDEFINED;
    return OK;
}

status api_status_set_elements(struct message_status *message_status, struct datatype *type, int64_t count)
{
    TRY(check_status(message_status));
    int64_t rest = 0, bytes = datatype_measure(type, count, MEASURE_BASICS, MEASURE_BYTES, &rest);
    if (count < 0 || bytes < 0)
        return fail(MPI_ERR_COUNT, "the count is negative, or too large (%" PRId64 ")", count);
    message_status->bytes = bytes;
    return OK;
}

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
