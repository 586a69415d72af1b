// One rank's own reads and writes: a system call for each run of the view, or data sieving where runs are
// short.
#include "base/memory.h"
#include "io/raw_access.h"
#include "io/sieve.h"

enum { STAGING_BYTES = 4 << 20 };

// Follows the view through contiguous memory.
struct view_cursor {
    struct raw_access *access;
    bool is_locked; // an outer lock covers the whole access
    char *memory, *sieve;
    status error;
    bool stopped; // by the end of the file, or by the error
};

static bool move_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct view_cursor *cursor = subject;
    struct raw_access *access = cursor->access;
    int64_t before = access->moved, position = access->file->view.displacement + displacement;
    cursor->error =
        disk_transfer(&access->file->disk, access->writing, cursor->memory, bytes, position, &access->moved);
    cursor->memory += bytes;
    cursor->stopped = access->moved - before < bytes;
    return !cursor->stopped;
}

// [start, end) is the span that holds the next `bytes`.
static status move_sieved(struct view_cursor *cursor, int64_t bytes, int64_t start, int64_t end)
{
    struct raw_access *access = cursor->access;
    struct file *file = access->file;
    int64_t offset = access->offset + access->moved, moved = 0;
    if (!cursor->sieve)
        cursor->sieve = allocate((size_t)file->hints.sieve_bytes[access->writing]);
    struct buffer image =
        buffer_of((void *)((uintptr_t)cursor->sieve + (uintptr_t)(file->view.displacement - start)), 0,
                  file->view.filetype);
    if (access->writing) {
        TRY(sieve_fill(&file->disk, cursor->sieve, start, end));
        buffer_write(&image, offset, cursor->memory, bytes);
    }
    status error = disk_transfer(&file->disk, access->writing, cursor->sieve, end - start, start, &moved);
    cursor->stopped = moved < end - start;
    if (cursor->stopped)
        bytes = view_bytes_before(&file->view, offset, bytes, start + moved);
    if (!access->writing)
        buffer_read(&image, offset, cursor->memory, bytes);
    cursor->memory += bytes;
    access->moved += bytes;
    return error;
}

static void move_next(struct view_cursor *cursor, int64_t bytes, bool sieved)
{
    struct raw_access *access = cursor->access;
    const struct view *view = &access->file->view;
    int64_t offset = access->offset + access->moved, start = 0, end = 0;
    if (bytes == 0 || cursor->stopped)
        return;
    struct span_lock lock = {access->file, access->writing, sieved, .is_covered = cursor->is_locked};
    view_span(view, offset, bytes, &start, &end);
    cursor->error = span_lock(&lock, start, end);
    if (!cursor->error) {
        if (lock.sieved)
            cursor->error = move_sieved(cursor, bytes, start, end);
        else
            datatype_each_run(view->filetype, offset, bytes, move_run, cursor);
        cursor->error = span_unlock(&lock, cursor->error);
    }
    cursor->stopped |= cursor->error != OK;
}

// Decides on sieving for one buffer's span at a time. Adjacent unsieved spans are joined, to share a lock.
static void move_contiguous(struct view_cursor *cursor, char *memory, int64_t bytes)
{
    const struct raw_access *access = cursor->access;
    const struct file *file = access->file;
    const struct view *view = &file->view;
    int64_t offset = access->offset + access->moved, last = offset + bytes, unsieved = offset;
    bool may_sieve = view_ascends(view, offset, bytes) &&
                     sieve_break_even(file, access->writing, 0, 0) < bytes &&
                     view_has_more_runs(view, offset, bytes, 1);
    cursor->memory = memory;
    for (; may_sieve && offset < last && !cursor->stopped; offset += bytes) {
        int64_t start = view_position(view, offset), end = start + file->hints.sieve_bytes[access->writing];
        bytes = view_bytes_before(view, offset, last - offset, end);
        view_span(view, offset, bytes, &start, &end);
        if (view_has_more_runs(view, offset, bytes,
                               sieve_break_even(file, access->writing, end - start, bytes))) {
            move_next(cursor, offset - unsieved, false);
            move_next(cursor, bytes, true);
            unsieved = offset + bytes;
        }
    }
    move_next(cursor, last - unsieved, false);
}

static status move_data(struct raw_access *access, bool is_locked)
{
    struct view_cursor cursor = {.access = access, .is_locked = is_locked};
    const struct buffer *data = &access->data;
    SCOPED char *staging = data->layout ? allocate((size_t)smaller(data->bytes, STAGING_BYTES)) : NULL;
    if (!staging)
        move_contiguous(&cursor, data->base, data->bytes);
    while (staging && access->moved < data->bytes && !cursor.stopped) {
        int64_t done = access->moved, bytes = smaller(data->bytes - done, STAGING_BYTES);
        if (access->writing)
            buffer_read(data, done, staging, bytes);
        move_contiguous(&cursor, staging, bytes);
        if (!access->writing)
            buffer_write(data, done, staging, access->moved - done);
    }
    free(cursor.sieve);
    return cursor.error;
}

// Each lock empties an NFS client's cache, so one lock covers the whole access. Atomic mode already has it.
static status move_at_disk(struct raw_access *access)
{
    struct file *file = access->file;
    if (file->atomic || !file_needs_cache_locks(file))
        return move_data(access, file->atomic);
    int64_t start = 0, end = 0;
    struct span_lock lock = {file, .writing = access->writing};
    view_span(&file->view, access->offset, access->data.bytes, &start, &end);
    TRY(span_lock(&lock, start, end));
    return span_unlock(&lock, move_data(access, true));
}

status independent_io(struct raw_access *access)
{
    if (access->data.bytes == 0)
        return OK;
    disk_enter();
    status error = move_at_disk(access);
    disk_leave();
    return error;
}
