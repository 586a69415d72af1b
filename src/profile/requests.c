// Carries what is known of a call over to the calls that start, wait for and test its request.
#include "base/memory.h"
#include "profile/recording.h"
#include "profile/rows.h"

struct origin {
    struct concern concern;
    bool any_source;
    enum data_kind data_kind; // of what each MPI_Start moves
    int64_t bytes;
    struct recording *watcher;
};

// By a request's place in its slab, so there are never more than there have been requests at once.
static struct origin *origins;
static size_t capacity;

static struct origin *origin_of(const struct request *request)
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

void recording_hand_over(struct recording *recording, const struct request *request)
{
    struct slice *call = recording->call;
    if (request && request != &finished_request)
        *origin_of(request) =
            (struct origin){call->concern, recording->any_source, recording->data_kind, call->bytes, NULL};
    call->concern.waits = WAITS_FOR_NOBODY;
    if (recording->persistent)
        call->bytes = 0;
}

void recording_restart(struct recording *recording, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++) {
        if (!requests[i] || !requests[i]->type->start || requests[i]->active)
            continue;
        const struct origin *origin = origin_of(requests[i]);
        if (origin->data_kind == DATA_KINDS)
            continue;
        count_data(origin->data_kind, origin->data_kind == DATA_MESSAGE ? origin->concern.partner : 0,
                   origin->bytes);
        recording->call->bytes += origin->bytes;
        recording->call->concern.team = origin->concern.team;
    }
}

static void on_done(struct request *request)
{
    const struct origin *origin = origin_of(request);
    request->on_done = NULL;
    origin->watcher->last_done = origin->concern;
    if (origin->any_source)
        origin->watcher->last_done.partner =
            partner_row((struct comm *)request->owner, request->status.source);
}

void recording_watch(struct recording *recording, struct request *const *requests, int count)
{
    for (int i = count - 1; i >= 0; i--) {
        struct request *request = requests[i];
        if (!request || request->done || request->on_done)
            continue;
        struct origin *origin = origin_of(request);
        if (origin->concern.waits == WAITS_FOR_NOBODY)
            continue;
        // The first that is pending answers for the call, unless one completes.
        recording->call->concern = origin->concern;
        origin->watcher = recording;
        request->on_done = on_done;
    }
}

void recording_unwatch(struct recording *recording, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++)
        if (requests[i] && requests[i]->on_done == on_done && origin_of(requests[i])->watcher == recording)
            requests[i]->on_done = NULL;
    if (recording->last_done.waits != WAITS_FOR_NOBODY)
        recording->call->concern = recording->last_done;
}
