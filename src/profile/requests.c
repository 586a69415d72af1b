// Carries what is known of a call over to the calls that start, wait for and test its request.
#include "base/memory.h"
#include "profile/measurement.h"
#include "profile/rows.h"

struct request_origin {
    struct concern concern;
    bool any_source;
    enum data_kind data_kind; // of what each MPI_Start moves
    int64_t bytes;
    struct measurement *watcher;
};

// Indexed by a request's place in its slab, so the array grows only with the number of live requests.
static struct request_origin *origins;
static size_t capacity;

static struct request_origin *origin_of(const struct request *request)
{
    size_t index = request->object.id % FIRST_OBJECT_ID;
    if (unlikely(index >= capacity)) {
        size_t before = capacity;
        capacity = 2 * index + 64;
        origins = reallocate(origins, capacity, sizeof *origins);
        memset(origins + before, 0, (capacity - before) * sizeof *origins);
    }
    return &origins[index];
}

void measurement_hand_over(struct measurement *measurement, const struct request *request)
{
    struct trace_slice *call = measurement->call;
    if (request && request != &finished_request)
        *origin_of(request) = (struct request_origin){call->concern, measurement->any_source,
                                                      measurement->data_kind, call->bytes, NULL};
    call->concern.waits = WAITS_FOR_NOBODY;
    if (measurement->persistent)
        call->bytes = 0;
}

void measurement_restart(struct measurement *measurement, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++) {
        if (!requests[i] || !requests[i]->type->start || requests[i]->active)
            continue;
        const struct request_origin *origin = origin_of(requests[i]);
        if (origin->data_kind == DATA_KINDS)
            continue;
        count_data(origin->data_kind, origin->data_kind == DATA_MESSAGE ? origin->concern.partner : 0,
                   origin->bytes);
        measurement->call->bytes += origin->bytes;
        measurement->call->concern.team = origin->concern.team;
    }
}

static void on_done(struct request *request)
{
    const struct request_origin *origin = origin_of(request);
    request->on_done = NULL;
    origin->watcher->last_done = origin->concern;
    if (origin->any_source)
        origin->watcher->last_done.partner =
            partner_row((struct comm *)request->owner, request->status.source);
}

void measurement_watch(struct measurement *measurement, struct request *const *requests, int count)
{
    for (int i = count - 1; i >= 0; i--) {
        struct request *request = requests[i];
        if (!request || request->done || request->on_done)
            continue;
        struct request_origin *origin = origin_of(request);
        if (origin->concern.waits == WAITS_FOR_NOBODY)
            continue;
        // The call's time is put down to the first pending request, unless one completes meanwhile.
        measurement->call->concern = origin->concern;
        origin->watcher = measurement;
        request->on_done = on_done;
    }
}

void measurement_unwatch(struct measurement *measurement, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++)
        if (requests[i] && requests[i]->on_done == on_done && origin_of(requests[i])->watcher == measurement)
            requests[i]->on_done = NULL;
    if (measurement->last_done.waits != WAITS_FOR_NOBODY)
        measurement->call->concern = measurement->last_done;
}
