// One rank's own reads and writes. A write touches only the bytes of its view; a read may sieve.
#include "base/memory.h"
#include "io/portion.h"

enum {
    STAGING_BYTES = 4 << 20,
    // A system call costs about as much as reading this many bytes in vain.
    BYTES_WORTH_A_CALL = 16 << 10,
    BYTES_WORTH_A_REMOTE_CALL = 64 << 10
};

// Follows the view through a stretch of contiguous memory.
struct cursor {
    struct portion *portion;
    char *memory;
    status error;
    bool at_end; // of the file
};

static bool move_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct cursor *cursor = subject;
    struct portion *portion = cursor->portion;
    int64_t before = portion->moved, place = portion->file->view.displacement + displacement;
    cursor->error =
        disk_transfer(&portion->file->disk, portion->writing, cursor->memory, bytes, place, &portion->moved);
    cursor->memory += bytes;
    cursor->at_end = portion->moved - before < bytes;
    return !cursor->at_end;
}

static void move_runs(struct cursor *cursor, int64_t bytes)
{
    const struct portion *portion = cursor->portion;
    datatype_each_run(portion->file->view.tile, portion->offset + portion->moved, bytes, move_run, cursor);
}

// Reads the span that holds the next `bytes`, holes and all, and picks them out.
static void sieve_span(struct cursor *cursor, int64_t bytes, int64_t start, int64_t end, char *sieve)
{
    struct portion *portion = cursor->portion;
    const struct view *view = &portion->file->view;
    int64_t offset = portion->offset + portion->moved, got = 0;
    cursor->error = disk_transfer(&portion->file->disk, false, sieve, end - start, start, &got);
    cursor->at_end = got < end - start;
    if (cursor->at_end)
        bytes = view_bytes_before(view, offset, bytes, start + got);
    struct buffer image =
        buffer_of((void *)((uintptr_t)sieve + (uintptr_t)(view->displacement - start)), 0, view->tile);
    buffer_read(&image, offset, cursor->memory, bytes);
    cursor->memory += bytes;
    portion->moved += bytes;
}

static void read_sieving(struct cursor *cursor, int64_t bytes)
{
    struct portion *portion = cursor->portion;
    const struct file *file = portion->file;
    int64_t worth_a_call =
        file->host_count > 1 || file->disk.on_nfs ? BYTES_WORTH_A_REMOTE_CALL : BYTES_WORTH_A_CALL;
    SCOPED char *sieve = NULL;
    while (bytes > 0 && !cursor->at_end) {
        int64_t offset = portion->offset + portion->moved, start = view_place(&file->view, offset), end = 0;
        int64_t piece = view_bytes_before(&file->view, offset, bytes, start + file->hints.sieve_bytes);
        view_span(&file->view, offset, piece, &start, &end);
        int64_t calls_saved = file->hints.sieving == ENABLED ? 0 : (end - start - piece) / worth_a_call;
        if (view_has_more_runs(&file->view, offset, piece, 1 + calls_saved)) {
            sieve = sieve ? sieve : allocate((size_t)file->hints.sieve_bytes);
            sieve_span(cursor, piece, start, end, sieve);
        } else {
            move_runs(cursor, piece);
        }
        bytes -= piece;
    }
}

static void move_stretch(struct cursor *cursor, char *memory, int64_t bytes)
{
    const struct portion *portion = cursor->portion;
    const struct file *file = portion->file;
    int64_t offset = portion->offset + portion->moved;
    cursor->memory = memory;
    if (!portion->writing && file->hints.sieving != DISABLED && view_ascends(&file->view, offset, bytes) &&
        view_has_more_runs(&file->view, offset, bytes, 1))
        read_sieving(cursor, bytes);
    else
        move_runs(cursor, bytes);
}

static void move_staged(struct cursor *cursor)
{
    struct portion *portion = cursor->portion;
    SCOPED char *staging = allocate((size_t)smaller(portion->data.bytes, STAGING_BYTES));
    while (portion->moved < portion->data.bytes && !cursor->at_end) {
        int64_t done = portion->moved, bytes = smaller(portion->data.bytes - done, STAGING_BYTES);
        if (portion->writing)
            buffer_read(&portion->data, done, staging, bytes);
        move_stretch(cursor, staging, bytes);
        if (!portion->writing)
            buffer_write(&portion->data, done, staging, portion->moved - done);
    }
}

static status move_at_disk(struct portion *portion)
{
    struct file *file = portion->file;
    struct cursor cursor = {.portion = portion};
    bool locking = file_needs_cache_locks(file);
    if (locking) {
        int64_t start = 0, end = 0;
        view_span(&file->view, portion->offset, portion->data.bytes, &start, &end);
        TRY(disk_lock(&file->disk, portion->writing, start, end));
    }
    if (portion->data.layout)
        move_staged(&cursor);
    else
        move_stretch(&cursor, portion->data.base, portion->data.bytes);
    return locking ? disk_unlock(&file->disk, portion->writing, cursor.error) : cursor.error;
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
