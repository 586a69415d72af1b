// One rank's own reads and writes: a system call for each run of the view, or data sieving where runs are
// short.
#include "base/memory.h"
#include "io/portion.h"
#include "io/sieve.h"

enum { STAGING_BYTES = 4 << 20 };

// Follows the view through contiguous memory.
struct view_cursor {
    struct portion *portion;
    bool is_locked; // the whole access is
    char *memory, *sieve;
    status error;
    bool stopped; // by the end of the file, or by the error
};

static bool move_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct view_cursor *cursor = subject;
    struct portion *portion = cursor->portion;
    int64_t before = portion->moved, place = portion->file->view.displacement + displacement;
    cursor->error =
        disk_transfer(&portion->file->disk, portion->writing, cursor->memory, bytes, place, &portion->moved);
    cursor->memory += bytes;
    cursor->stopped = portion->moved - before < bytes;
    return !cursor->stopped;
}

// [start, end) is the span that holds the next `bytes`.
static status move_sieved(struct view_cursor *cursor, int64_t bytes, int64_t start, int64_t end)
{
    struct portion *portion = cursor->portion;
    struct file *file = portion->file;
    int64_t offset = portion->offset + portion->moved, moved = 0;
    if (!cursor->sieve)
        cursor->sieve = allocate((size_t)file->hints.sieve_bytes[portion->writing]);
    struct buffer image =
        buffer_of((void *)((uintptr_t)cursor->sieve + (uintptr_t)(file->view.displacement - start)), 0,
                  file->view.tile);
    if (portion->writing) {
        TRY(sieve_fill(&file->disk, cursor->sieve, start, end));
        buffer_write(&image, offset, cursor->memory, bytes);
    }
    status error = disk_transfer(&file->disk, portion->writing, cursor->sieve, end - start, start, &moved);
    cursor->stopped = moved < end - start;
    if (cursor->stopped)
        bytes = view_bytes_before(&file->view, offset, bytes, start + moved);
    if (!portion->writing)
        buffer_read(&image, offset, cursor->memory, bytes);
    cursor->memory += bytes;
    portion->moved += bytes;
    return error;
}

static void move_next(struct view_cursor *cursor, int64_t bytes, bool sieved)
{
    struct portion *portion = cursor->portion;
    const struct view *view = &portion->file->view;
    int64_t offset = portion->offset + portion->moved, start = 0, end = 0;
    if (bytes == 0 || cursor->stopped)
        return;
    struct span_lock lock = {portion->file, portion->writing, sieved, .is_covered = cursor->is_locked};
    view_span(view, offset, bytes, &start, &end);
    cursor->error = span_lock(&lock, start, end);
    if (!cursor->error) {
        if (lock.sieved)
            cursor->error = move_sieved(cursor, bytes, start, end);
        else
            datatype_each_run(view->tile, offset, bytes, move_run, cursor);
        cursor->error = span_unlock(&lock, cursor->error);
    }
    cursor->stopped |= cursor->error != OK;
}

// Judges one sieve's worth of the file at a time. Unsieved stretches are put together, and so share a lock.
static void move_contiguous(struct view_cursor *cursor, char *memory, int64_t bytes)
{
    const struct portion *portion = cursor->portion;
    const struct file *file = portion->file;
    const struct view *view = &file->view;
    int64_t offset = portion->offset + portion->moved, last = offset + bytes, unsieved = offset;
    bool may_sieve = view_ascends(view, offset, bytes) &&
                     sieve_break_even(file, portion->writing, 0, 0) < bytes &&
                     view_has_more_runs(view, offset, bytes, 1);
    cursor->memory = memory;
    for (; may_sieve && offset < last && !cursor->stopped; offset += bytes) {
        int64_t start = view_place(view, offset), end = start + file->hints.sieve_bytes[portion->writing];
        bytes = view_bytes_before(view, offset, last - offset, end);
        view_span(view, offset, bytes, &start, &end);
        if (view_has_more_runs(view, offset, bytes,
                               sieve_break_even(file, portion->writing, end - start, bytes))) {
            move_next(cursor, offset - unsieved, false);
            move_next(cursor, bytes, true);
            unsieved = offset + bytes;
        }
    }
    move_next(cursor, last - unsieved, false);
}

static status move_data(struct portion *portion, bool is_locked)
{
    struct view_cursor cursor = {.portion = portion, .is_locked = is_locked};
    const struct buffer *data = &portion->data;
    SCOPED char *staging = data->layout ? allocate((size_t)smaller(data->bytes, STAGING_BYTES)) : NULL;
    if (!staging)
        move_contiguous(&cursor, data->base, data->bytes);
    while (staging && portion->moved < data->bytes && !cursor.stopped) {
        int64_t done = portion->moved, bytes = smaller(data->bytes - done, STAGING_BYTES);
        if (portion->writing)
            buffer_read(data, done, staging, bytes);
        move_contiguous(&cursor, staging, bytes);
        if (!portion->writing)
            buffer_write(data, done, staging, portion->moved - done);
    }
    free(cursor.sieve);
    return cursor.error;
}

// Each lock empties an NFS client's cache, so one covers the whole access. Atomic mode has taken it already.
static status move_at_disk(struct portion *portion)
{
    struct file *file = portion->file;
    if (file->atomic || !file_needs_cache_locks(file))
        return move_data(portion, file->atomic);
    int64_t start = 0, end = 0;
    struct span_lock lock = {file, .writing = portion->writing};
    view_span(&file->view, portion->offset, portion->data.bytes, &start, &end);
    TRY(span_lock(&lock, start, end));
    return span_unlock(&lock, move_data(portion, true));
}

status portion_move_alone(struct portion *portion)
{
    if (portion->data.bytes == 0)
        return OK;
    disk_enter();
    status error = move_at_disk(portion);
    disk_leave();
    return error;
}
