#include "io/access.h"

#include "base/memory.h"
#include "datatype/signature.h"
#include "io/exchange.h"
#include "io/raw_access.h"
#include "io/sieve.h"

#include <inttypes.h>

enum {
    CONVERSION_BYTES = 4 << 20,
    // An access up to this size takes less time than handing it to a thread.
    SHORT_BYTES = 16 << 10
};

status file_access_set_data(struct file_access *access, const void *base, int64_t count,
                            struct datatype *type)
{
    TRY(representation_stored_type(access->file->representation, type, &access->stored_type));
    access->base = (void *)base;
    access->type = type;
    object_retain(&type->object);
    if (count > FILE_BYTES_MAX / larger(access->stored_type->size, 1))
        return fail(MPI_ERR_COUNT, "%" PRId64 " elements are more than any file can hold", count);
    access->bytes = count * access->stored_type->size;
    return OK;
}

static int64_t measure(const struct datatype *type, int64_t amount, enum measure from, enum measure to)
{
    int64_t rest = 0;
    return datatype_measure(type, amount, from, to, &rest);
}

static int64_t values_within(const struct file_access *access, int64_t stored_bytes)
{
    return measure(access->stored_type, stored_bytes, MEASURE_BYTES, MEASURE_BASICS);
}

static int64_t stored_bytes_of(const struct file_access *access, int64_t values)
{
    return measure(access->stored_type, values, MEASURE_BASICS, MEASURE_BYTES);
}

static status move(struct file_access *access, struct buffer data, status error, bool collectively)
{
    struct raw_access raw = {access->file, access->writing, data, access->offset + access->moved, 0};
    if (error)
        raw.data.bytes = 0;
    if (collectively)
        error = collective_io(&raw, error);
    else if (!error)
        error = independent_io(&raw);
    access->moved += raw.moved;
    return error;
}

// Converts and moves the next few megabytes. `*more` says whether any remain.
static status move_some_converted(struct file_access *access, bool collectively, bool *more)
{
    const struct representation *representation = access->file->representation;
    int64_t done = access->moved, first = values_within(access, done), last = first;
    if (*more)
        last = larger(first + 1, values_within(access, smaller(done + CONVERSION_BYTES, access->bytes)));
    int64_t bytes = *more ? stored_bytes_of(access, last) - done : 0;
    struct values values = {access->base, access->type, first, last - first};
    SCOPED char *stored = allocate((size_t)bytes);
    status error = access->writing && bytes > 0
                       ? representation_convert(representation, true, &values, stored, bytes)
                       : OK;
    error = move(access, buffer_of_bytes(stored, bytes), error, collectively);
    *more = *more && access->moved == done + bytes && access->moved < access->bytes;
    values.count = values_within(access, access->moved) - first;
    if (error || access->writing || values.count == 0)
        return error;
    return representation_convert(representation, false, &values, stored,
                                  stored_bytes_of(access, first + values.count) - done);
}

static status move_converted(struct file_access *access, bool collectively)
{
    if (collectively)
        TRY(file_agree(access->file, STEP_MORE_TO_CONVERT, access->error, NULL, 0));
    bool more = access->bytes > 0;
    for (int64_t anyone_has_more = true; anyone_has_more;) {
        status error = move_some_converted(access, collectively, &more);
        anyone_has_more = more;
        TRY(collectively ? file_agree(access->file, STEP_MORE_TO_CONVERT, error, &anyone_has_more, 1)
                         : error);
    }
    return OK;
}

static status move_all(struct file_access *access, bool collectively)
{
    if (access->file->representation->storage != STORED_NATIVE)
        return move_converted(access, collectively);
    struct buffer data =
        access->error ? buffer_of_bytes(NULL, 0) : buffer_locate(access->base, 0, access->type);
    data.bytes = access->bytes;
    return move(access, data, access->error, collectively);
}

static status move_atomically(struct file_access *access)
{
    struct span_lock lock = {access->file, .writing = access->writing};
    int64_t start = 0, end = 0;
    view_span(&access->file->view, access->offset, access->bytes, &start, &end);
    disk_enter();
    status error = span_lock(&lock, start, end);
    disk_leave();
    TRY(error);
    error = move_all(access, false);
    disk_enter();
    error = span_unlock(&lock, error);
    disk_leave();
    return error;
}

static void move_independently(struct file_access *access)
{
    if (!access->error && access->bytes > 0)
        access->error = access->file->atomic ? move_atomically(access) : move_all(access, false);
}

// The program's conversion functions run in the call that asked for them, and never on the file's thread.
static bool calls_program(const struct file_access *access)
{
    return access->file->representation->storage == STORED_BY_PROGRAM;
}

// Atomic mode rules out two phases, because ranks that hold locks must not wait for one another.
static bool is_independent(const struct file_access *access)
{
    return !access->collective || access->file->atomic || calls_program(access);
}

// Releases the datatypes, and returns how many bytes of memory were moved.
static int64_t conclude(struct file_access *access)
{
    int64_t bytes = access->moved;
    if (access->type) {
        if (access->stored_type != access->type)
            bytes = measure(access->type, values_within(access, bytes), MEASURE_BASICS, MEASURE_BYTES);
        object_release(&access->type->object);
        object_release(&access->stored_type->object);
    }
    return bytes;
}

static int64_t carry_out(struct file_access *access, bool has_moved)
{
    if (!is_independent(access)) {
        access->error = move_all(access, true);
    } else {
        if (!has_moved)
            move_independently(access);
        if (access->collective)
            access->error = file_agree(access->file, STEP_OUTCOME, access->error, NULL, 0);
    }
    return conclude(access);
}

status file_access_run(struct file_access *access, struct message_status *message_status)
{
    if (access->collective)
        async_finish(&access->file->collective_queue);
    int64_t bytes = carry_out(access, false);
    if (message_status)
        message_status_copy(
            message_status,
            &(struct message_status){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG, .bytes = bytes});
    return access->error;
}

struct file_request {
    struct request request;
    struct file_access access;
    struct async_call queued;
    bool reported; // whether its error has gone to the program or to `file->unreported`
};
_Static_assert(sizeof(struct file_request) <= REQUEST_BYTES, "a file's request fits a handle");

static void describe(const struct request *request, FILE *out)
{
    const struct file_access *access = &((const struct file_request *)request)->access;
    fprintf(out, "%s %s of %s", access->collective ? "a collective" : "a", access->writing ? "write" : "read",
            access->file->disk.path);
}

static void note_reported(struct request *request)
{
    ((struct file_request *)request)->reported = true;
}

// The program cannot get the error of a freed request, so the file keeps it for the next sync or close.
static status leave_outcome_with_file(struct request *request)
{
    struct file_request *pending = (struct file_request *)request;
    if (!pending->reported)
        keep_first_error(&pending->access.file->unreported, request->error);
    pending->reported = true;
    return OK;
}

static void do_while_waiting(struct request *request)
{
    struct file_request *pending = (struct file_request *)request;
    async_take_back(&pending->access.file->collective_queue, &pending->queued);
}

static const struct request_type independent_type = {
    .describe = describe, .query = note_reported, .destroy = leave_outcome_with_file, .external = true};
static const struct request_type collective_type = {
    .describe = describe, .hasten = do_while_waiting, .collective = true};

static void complete(struct async_call *call)
{
    struct file_request *pending = container_of(call, struct file_request, queued);
    pending->request.status.bytes = carry_out(&pending->access, calls_program(&pending->access));
    pending->request.error = pending->access.error;
    // A request that has been freed is destroyed only later, perhaps after the file is closed.
    if (pending->request.object.handles == 0)
        leave_outcome_with_file(&pending->request);
    request_complete(&pending->request, pending->access.error);
}

static bool completes_at_once(const struct file_access *access, bool may_wait)
{
    const struct file *file = access->file;
    if (access->collective && file->comm->size > 1)
        return may_wait && access->bytes <= SHORT_BYTES;
    return access->error || calls_program(access) ||
           (access->bytes <= SHORT_BYTES && !file->atomic && !file->disk.on_nfs &&
            !view_has_more_runs(&file->view, access->offset, access->bytes, 1));
}

status file_access_start(struct file_access *access, bool may_wait, struct request **request)
{
    struct file *file = access->file;
    struct file_request *pending =
        request_new(access->collective ? &collective_type : &independent_type, &file->object);
    pending->access = *access;
    pending->queued.run = complete;
    pending->reported = access->error != OK;
    if (calls_program(access))
        move_independently(&pending->access);
    if (completes_at_once(access, may_wait) && !file->collective_queue.busy)
        complete(&pending->queued);
    else if (access->collective && access->bytes <= SHORT_BYTES)
        async_add_short(&file->collective_queue, &pending->queued);
    else
        async_add(access->collective ? &file->collective_queue : &file->independent_queue, &pending->queued);
    if (access->error)
        request_abandon(&pending->request);
    else
        *request = &pending->request;
    return access->error;
}
