#include "transport/staging.h"

#include "base/device/stager.h"
#include "base/memory.h"

struct staged_parcel {
    struct stager stager;
    void (*done)(struct parcel *parcel, status result);
};

static void on_parcel_done(struct parcel *parcel, status result)
{
    struct staged_parcel *staged = (struct staged_parcel *)parcel->payload.layout;
    stager_close(&staged->stager);
    parcel->payload = staged->stager.data;
    parcel->done = staged->done;
    free(staged);
    parcel->done(parcel, result);
}

void parcel_stage(struct parcel *parcel)
{
    struct staged_parcel *staged = allocate(sizeof *staged);
    staged->done = parcel->done;
    parcel->payload = stager_open(&staged->stager, &parcel->payload);
    parcel->done = on_parcel_done;
}

struct staged_sink {
    struct stager stager;
    struct sink original;
};

static void on_sink_done(void *subject, status result)
{
    SCOPED struct staged_sink *staged = subject;
    stager_close(&staged->stager);
    staged->original.done(staged->original.subject, result);
}

void sink_stage(struct sink *sink)
{
    struct staged_sink *staged = allocate(sizeof *staged);
    staged->original = *sink;
    sink->buffer = stager_open(&staged->stager, &sink->buffer);
    sink->done = on_sink_done;
    sink->subject = staged;
}
