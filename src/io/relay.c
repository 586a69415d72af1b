#include "io/relay.h"

#include "base/memory.h"

static struct buffer patterns_of(const struct subrequest *subrequest)
{
    return buffer_of_bytes(subrequest->patterns,
                           subrequest->header.pattern_count * (int64_t)sizeof *subrequest->patterns);
}

void subrequest_start(const struct file *file, struct subrequest *subrequest, struct client to, bool writing,
                      struct buffer data)
{
    exchange_send(file, &subrequest->header_transfer,
                  buffer_of_bytes(&subrequest->header, sizeof subrequest->header), to.rank,
                  step_on(to.leg, STEP_HEADER));
    exchange_send(file, &subrequest->patterns_transfer, patterns_of(subrequest), to.rank,
                  step_on(to.leg, STEP_PATTERNS));
    (writing ? exchange_send : exchange_receive)(file, &subrequest->data_transfer, data, to.rank,
                                                 step_on(to.leg, STEP_DATA));
}

status subrequest_finish(const struct file *file, struct subrequest *subrequest)
{
    status error = exchange_wait(file, &subrequest->header_transfer);
    keep_first_error(&error, exchange_wait(file, &subrequest->patterns_transfer));
    keep_first_error(&error, exchange_wait(file, &subrequest->data_transfer));
    free(subrequest->patterns);
    return error;
}

static status take_from_client(const struct file *file, struct relayed *relayed, bool writing)
{
    struct subrequest *subrequest = &relayed->subrequest;
    struct subrequest_header *header = &subrequest->header;
    TRY(exchange_take(file, header, sizeof *header, relayed->client, step_on(LEG_TO_RELAY, STEP_HEADER)));
    subrequest->patterns = allocate((size_t)patterns_of(subrequest).bytes);
    relayed->data = allocate((size_t)header->bytes);
    TRY(exchange_take(file, subrequest->patterns, patterns_of(subrequest).bytes, relayed->client,
                      step_on(LEG_TO_RELAY, STEP_PATTERNS)));
    return writing ? exchange_take(file, relayed->data, header->bytes, relayed->client,
                                   step_on(LEG_TO_RELAY, STEP_DATA))
                   : OK;
}

// If the client is lost, the aggregator gets an empty subrequest, which it refuses.
status io_relay_start(const struct file *file, struct relayed *relayed, bool writing)
{
    struct subrequest *subrequest = &relayed->subrequest;
    status error = take_from_client(file, relayed, writing);
    if (error)
        subrequest->header = (struct subrequest_header){0};
    subrequest_start(file, subrequest, (struct client){relayed->aggregator, LEG_FROM_RELAY}, writing,
                     buffer_of_bytes(relayed->data, subrequest->header.bytes));
    return error;
}

status io_relay_finish(const struct file *file, struct relayed *relayed, bool writing)
{
    SCOPED char *data = relayed->data;
    status error = subrequest_finish(file, &relayed->subrequest);
    if (!writing) {
        struct transfer reply;
        int64_t bytes = error ? 0 : relayed->subrequest.data_transfer.request.status.bytes;
        exchange_send(file, &reply, buffer_of_bytes(data, bytes), relayed->client,
                      step_on(LEG_TO_RELAY, STEP_DATA));
        keep_first_error(&error, exchange_wait(file, &reply));
    }
    return error;
}
