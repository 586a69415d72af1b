#include "transport/staging.h"

#include "base/memory.h"
#include "device/stager.h"

struct staged_desc {
    struct stager stager;
    void (*done)(struct send_descriptor *desc, status result);
};

static void on_desc_done(struct send_descriptor *desc, status result)
{
    struct staged_desc *staged = (struct staged_desc *)desc->payload.layout;
    stager_close(&staged->stager);
    desc->payload = staged->stager.data;
    desc->done = staged->done;
    free(staged);
    desc->done(desc, result);
}

void desc_stage(struct send_descriptor *desc)
{
    struct staged_desc *staged = allocate(sizeof *staged);
    staged->done = desc->done;
    desc->payload = stager_open(&staged->stager, &desc->payload);
    desc->done = on_desc_done;
}

struct staged_incoming {
    struct stager stager;
    struct receive_stream original;
};

static void on_incoming_done(void *subject, status result)
{
    SCOPED struct staged_incoming *staged = subject;
    stager_close(&staged->stager);
    staged->original.done(staged->original.subject, result);
}

void incoming_stage(struct receive_stream *incoming)
{
    struct staged_incoming *staged = allocate(sizeof *staged);
    staged->original = *incoming;
    incoming->buffer = stager_open(&staged->stager, &incoming->buffer);
    incoming->done = on_incoming_done;
    incoming->subject = staged;
}
