// The life of an operation, and the rules for threads and requests.
#include "api/calls.h"
#include "api/env/init.h"
#include "base/memory.h"
#include "check/check.h"
#include "engine/gate.h"

THREAD_LOCAL struct operation *current_operation;
bool some_call_has_failed;
uint64_t calls_checked;

static struct {
    struct list in_calls, with_requests;
    struct map by_request; // for when Fortran has wrapped a request's type once more
} operations = {.in_calls = EMPTY_LIST(operations.in_calls),
                .with_requests = EMPTY_LIST(operations.with_requests)};

static struct operation *operation_at(const struct list *link)
{
    return container_of(link, struct operation, link);
}

// The check is skipped once sessions are used: each has its own level, and a call does not name its session.
static void check_thread_level(const struct operation *operation)
{
    int level;
    bool is_main;
    api_query_thread(&level);
    api_is_thread_main(&is_main);
    if (world_stage != WORLD_IN_USE || slabs[OBJECT_SESSION].count > 0 || level == MPI_THREAD_MULTIPLE ||
        operation->outer)
        return;
    // The mistake is the thread level, so it is reported for the first such call only.
    if (!is_main && level != MPI_THREAD_SERIALIZED) {
        struct caller caller = *operation->caller;
        caller.key = 0;
        report_mistake(ERROR, &caller, NULL,
                       "a thread other than the one that initialised MPI calls it, which %s forbids; ask "
                       "MPI_Init_thread for more",
                       thread_level_name(level));
    }
    if (level == MPI_THREAD_SERIALIZED && !list_is_empty(&operations.in_calls))
        report_mistake(
            ERROR, operation_at(operations.in_calls.next)->caller, operation->caller,
            "two threads call MPI at once, which MPI_THREAD_SERIALIZED forbids; ask for MPI_THREAD_MULTIPLE");
}

static bool awaits(const struct operation *operation, const struct request *request)
{
    for (int i = 0; i < operation->awaited_count; i++)
        if (operation->awaited[i] == request)
            return true;
    return false;
}

// What threads must not do at once, at any level.
static void compare_with_other_threads(const struct operation *operation)
{
    list_each(link, &operations.in_calls) {
        const struct operation *other = operation_at(link);
        if (other == operation || operation->outer)
            continue;
        if (operation->collective_comm && operation->collective_comm == other->collective_comm)
            report_mistake(ERROR, other->caller, operation->caller,
                           "two threads call collectives on one communicator at once, so their order may "
                           "differ between ranks; give each thread a duplicate");
        const struct request *first = operation->awaited_count == 1 ? *operation->awaited : NULL;
        if (first && first != &finished_request && first->active && awaits(other, first))
            report_mistake(ERROR, other->caller, operation->caller, "two threads wait for one request");
    }
}

// Python and other runtimes finalize from an exit handler, on whichever thread exits.
void threads_check_at_finalize(const struct operation *operation)
{
    bool is_main;
    api_is_thread_main(&is_main);
    const struct operation *oldest = operation_at(operations.in_calls.next);
    if (oldest != operation && !operation->outer && slabs[OBJECT_SESSION].count == 0)
        report_mistake(ERROR, oldest->caller, operation->caller,
                       "MPI_Finalize is called while another thread is in an MPI call");
    else if (!is_main)
        report_mistake(NOTE, operation->caller, NULL,
                       "MPI_Finalize should be called by the thread that initialised MPI");
}

struct operation *check_begin(enum lifetime lifetime)
{
    struct operation *operation = allocate_zeroed(1, sizeof *operation);
    operation->site = call_site_now(&operation->caller);
    uint64_t calls = operation->site->calls;
    operation->is_sampled = calls <= FIRST_CALLS || (calls & (calls - 1)) == 0;
    operation->outlives_call = lifetime == UNTIL_COMPLETE;
    operation->outer = current_operation;
    list_init(&operation->in_receives);
    calls_checked++;
    check_thread_level(operation);
    if (list_is_empty(&operations.in_calls))
        results_compare(operation);
    list_append(&operations.in_calls, &operation->link);
    return current_operation = operation;
}

void check_start(struct operation *operation)
{
    operation->is_started = true;
    if (!operation->request)
        compare_with_other_threads(operation);
    buffers_start(operation);
    messages_start(operation);
}

static void finish(struct operation *operation)
{
    if (operation->is_started && operation->request)
        check_received(operation, &operation->request->status);
    list_remove(&operation->in_receives);
    list_init(&operation->in_receives);
    buffers_finish(operation, true);
    operation->is_started = operation->is_sampled = false;
}

void operation_close(struct operation *operation)
{
    finish(operation);
    list_remove(&operation->link);
    buffers_free(operation);
    if (operation->send.comm)
        object_release(&operation->send.comm->object);
    if (operation->receive.comm)
        object_release(&operation->receive.comm->object);
    free(operation);
}

// ---- Requests

static struct operation *operation_of(const struct request *request)
{
    return container_of(request->type, struct operation, type);
}

static void on_reported(struct request *request)
{
    struct operation *operation = operation_of(request);
    finish(operation);
    if (operation->original->query)
        operation->original->query(request);
}

static status on_restart(struct request *request)
{
    struct operation *operation = operation_of(request);
    check_start(operation);
    status result = operation->original->start(request);
    if (result) {
        messages_withdraw(operation);
        finish(operation);
    }
    return result;
}

static status on_destroy(struct request *request)
{
    struct operation *operation = operation_of(request);
    request->type = operation->original;
    map_remove(&operations.by_request, (uintptr_t)request);
    operation_close(operation);
    return request->type->destroy ? request->type->destroy(request) : OK;
}

// Operations that finish at once share finished_request, so each gets its own here, to tell them apart.
static void attach(struct operation *operation, struct request **handle)
{
    if (*handle == &finished_request) {
        *handle = request_new(finished_request.type, NULL);
        (*handle)->done = true;
    }
    struct request *request = operation->request = *handle;
    operation->original = request->type;
    operation->type = *request->type;
    operation->type.query = on_reported;
    operation->type.destroy = on_destroy;
    operation->type.start = request->type->start ? on_restart : NULL;
    request->type = &operation->type;
    map_put(&operations.by_request, (uintptr_t)request, operation);
    list_remove(&operation->link);
    list_append(&operations.with_requests, &operation->link);
}

status check_end(struct operation *operation, status outcome, struct request **request)
{
    current_operation = operation->outer;
    some_call_has_failed |= outcome != OK;
    if (outcome && operation->is_started)
        messages_withdraw(operation);
    if (!outcome && request && *request)
        attach(operation, request);
    else if (!operation->access.run_count)
        operation_close(operation);
    if (list_is_empty(&operations.in_calls))
        results_watch();
    return outcome;
}

// The buffers are no longer watched, since the program may learn by other means that they are free again.
void check_request_free(struct request *request)
{
    struct operation *operation = map_get(&operations.by_request, (uintptr_t)request);
    if (!operation)
        return;
    buffers_finish(operation, false);
    if (operation->is_started && operation->receive.comm && !operation->is_cancelled)
        report_mistake(NOTE, operation->caller, current_operation->caller,
                       "a receive is freed while it is active, so nothing tells when its data has come");
}

void check_cancel(struct request *request)
{
    struct operation *operation = map_get(&operations.by_request, (uintptr_t)request);
    if (!operation)
        return;
    operation->is_cancelled = true;
    buffers_finish(operation, false);
    messages_withdraw(operation);
}

void requests_release_buffers(const struct window *window)
{
    list_each(link, &operations.with_requests)
        if (operation_at(link)->window == window)
            buffers_finish(operation_at(link), false);
}

bool request_is_awaited(const struct request *request)
{
    list_each(link, &operations.in_calls)
        if (awaits(operation_at(link), request))
            return true;
    return false;
}

void requests_check_at_finalize(void)
{
    list_each(link, &operations.with_requests) {
        struct operation *operation = operation_at(link);
        const struct request *request = operation->request;
        if (operation->is_started)
            check_received(operation, &request->status);
        if (request->object.handles && operation->is_started)
            report_mistake(some_call_has_failed ? NOTE : ERROR, operation->caller, NULL,
                           "a request is never completed; wait for it before MPI_Finalize");
        else if (request->object.handles)
            report_mistake(NOTE, operation->caller, NULL, "a request is never freed");
    }
}
