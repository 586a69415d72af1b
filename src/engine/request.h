// An operation in flight. Each kind embeds `struct request` as its first member and gives it a type.
#pragma once

#include "base/object.h"
#include "engine/engine.h"

// The core's MPI_Status. The binding presets `source` and `error` to STATUS_UNTOUCHED, and copies out only
// what the call wrote: `error` by itself, and the rest together.
struct message_status {
    int source, tag;
    int64_t bytes;
    bool cancelled;
    int error;
};
enum { STATUS_UNTOUCHED = INT32_MIN };

// Leaves `error` alone: only the calls that complete several requests set it.
static inline void message_status_copy(struct message_status *to, const struct message_status *from)
{
    to->source = from->source;
    to->tag = from->tag;
    to->bytes = from->bytes;
    to->cancelled = from->cancelled;
}

struct request;
struct request_type {
    // As `describe` in struct wait.
    void (*describe)(const struct request *request, FILE *out);
    // The rest may be NULL.
    status (*start)(struct request *request); // set for persistent requests only
    status (*cancel)(struct request *request);
    // Runs before a wait for this request alone, and may do the request's work in the waiting thread.
    void (*hasten)(struct request *request);
    // How many of its messages are in a rendezvous with their receivers: see p2p_wait_for_all.
    int (*count_rendezvous)(const struct request *request);
    // Runs in the call that reports completion, before the status and error are read. It may run more than
    // once (MPI_Request_get_status), and may call the program's code.
    void (*query)(struct request *request);
    // Completes, when the program frees it, a request that only waits for other operations. A request that
    // spans several workers needs this, because the one worker that completes it may not destroy it.
    void (*abandon)(struct request *request);
    // Releases what the request holds, when it is complete and has no handle. May call the program's code.
    status (*destroy)(struct request *request);
    bool external;             // as in struct wait
    bool collective;           // MPI_Request_free is an error while it is active
    bool partitioned;          // likewise, and so is MPI_Cancel
    bool completed_by_program; // by way of its handle, which therefore outlasts MPI_Request_free
};

struct request {
    struct object object;
    const struct request_type *type;
    bool done;          // true also for a persistent request that is not active
    bool active;        // started, and its completion not yet reported
    bool awaited;       // a thread is blocked until this very request is done
    bool is_overlapped; // the progress thread is to move it
    status error;
    struct message_status status;
    struct object *owner; // the communicator, window, file or session whose handler gets the error, or NULL
    void (*on_done)(struct request *request); // optional; obeys the rules of a source's `poll`
};

// Room for any kind that has a handle. A larger kind keeps a pointer to the rest.
enum { REQUEST_BYTES = 384 };

// Complete, with an empty status. It stands for every operation that finished in the call that started it.
INTERNAL struct request finished_request;

// For a request inside something else or on the stack. It is active, and does not hold `owner`.
static inline void request_init(struct request *request, const struct request_type *type,
                                struct object *owner)
{
    request->type = type;
    request->done = false;
    request->active = true;
    request->awaited = request->is_overlapped = false;
    request->error = OK;
    request->status = (struct message_status){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG};
    request->owner = owner;
    request->on_done = NULL;
}

// Makes a request for the program: active, with a handle, retaining `owner`. The bytes past `struct request`
// are not set. Calls on it will hold the workers in `set`, which the caller must hold now.
static inline void *request_new_on(worker_set set, const struct request_type *type, struct object *owner)
{
    struct request *request = pool_take(&worker_in(set)->requests, OBJECT_REQUEST, REQUEST_BYTES);
    request->object.workers = set;
    request_init(request, type, owner);
    if (owner)
        object_retain(owner);
    return request;
}

// The same, on its owner's worker.
static inline void *request_new(const struct request_type *type, struct object *owner)
{
    return request_new_on(owner ? owner->workers : MAIN_WORKER, type, owner);
}

// A persistent request begins inactive. MPI_Start makes it active and calls its type's `start`.
struct request *request_make_inactive(struct request *request);
void *request_new_persistent(const struct request_type *type, struct object *owner);

// Destroys a request from request_new that is complete, or that never began.
status request_destroy(struct request *request);

// The request may be gone when this returns. A caller outside a poll or task, whose request another thread
// may be waiting for, also calls engine_notify.
static inline void request_complete(struct request *request, status error)
{
    request->error = error;
    request->done = true;
    if (unlikely(request->is_overlapped))
        worker_in(request->object.workers)->overlapped--;
    if (request->on_done)
        request->on_done(request);
}

// A receive from any source is suspended while a failure has not been acknowledged. It then counts as done,
// and reports this error, but stays active and posted. A message, or the acknowledgement, resumes it.
static inline void request_suspend(struct request *request, status error)
{
    request->error = error;
    request->done = true;
}

static inline bool request_is_suspended(const struct request *request)
{
    return unlikely(status_code(request->error) == MPIX_ERR_PROC_FAILED_PENDING);
}

static inline void request_resume(struct request *request)
{
    if (request_is_suspended(request)) {
        request->error = OK;
        request->done = false;
    }
}

struct wait request_as_wait(struct request *request);
void request_wait_slowly(struct request *request);

// Returns the request's error.
static inline status request_wait(struct request *request)
{
    if (!request->done)
        request_wait_slowly(request);
    return request->error;
}

// Returns `error`. Unless that is OK, it puts a reference to the request's owner in
// `current_call.error_owner`, for api_raise to use and release. `request` may be NULL.
status request_blame(const struct request *request, status error);

// Reports a complete request to the program: fills `message_status` (if not NULL), and returns and blames
// its error.
status request_report(struct request *request, struct message_status *message_status);

// As request_report. Then destroys the request and clears `*handle`, or makes a persistent one inactive.
status request_finish(struct request **handle, struct message_status *message_status);

// Gives up the handle. The request is destroyed once it is complete, by way of its `on_done`.
status request_abandon(struct request *request);
