#include "io/shared_pointer.h"

#include "base/clock.h"
#include "base/map.h"
#include "comm/info.h"
#include "io/locks.h"
#include "rma/access.h"

#define FIRST_ENTRY INT64_C(2)
#define FIRST_MARK (INT64_C(1) << 32)
#define REGIONS ((FLAGS_START - FILE_BYTES_MAX) / REGION_BYTES)

static status check_room(const struct shared_pointer *pointer, int64_t bytes)
{
    if (bytes >= REGION_BYTES - FIRST_MARK - 1 - pointer->known)
        return fail(MPI_ERR_VALUE_TOO_LARGE, "a shared file pointer cannot pass 4 PB");
    return OK;
}

// ---- In locks

int64_t shared_pointer_claim_region(const struct disk *disk)
{
    enum { ATTEMPTS = 32 };
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        int64_t region = FILE_BYTES_MAX + (int64_t)(hash_mix(disk->nonce, attempt) % REGIONS) * REGION_BYTES;
        if (signal_set(disk, region) && signal_find(disk, region, region + 1) == SIGNAL_NONE)
            return region;
        signal_clear(disk, region, region + 1);
    }
    return 0;
}

bool shared_pointer_sees_claim(const struct disk *disk, int64_t region)
{
    return region && signal_find(disk, region, region + 1) == region;
}

static COLD status fail_locking(const struct shared_pointer *pointer)
{
    return disk_fail("lock the shared pointer of", pointer->disk->path);
}

// A read-only file has no exclusive locks. So a rank sets its entry, and backs off if it finds another's.
static status enter_critical_section(const struct shared_pointer *pointer)
{
    const struct disk *disk = pointer->disk;
    int64_t entries = pointer->region + FIRST_ENTRY, own = entries + pointer->comm->rank;
    for (int64_t backoff = 20 * MICROSECOND;; backoff = smaller(2 * backoff, 50 * MILLISECOND)) {
        int64_t other =
            signal_set(disk, own) ? signal_find(disk, entries, pointer->region + FIRST_MARK) : SIGNAL_UNKNOWN;
        if (other == SIGNAL_NONE || other == SIGNAL_UNKNOWN)
            return other == SIGNAL_NONE ? OK : fail_locking(pointer);
        signal_clear(disk, own, own + 1);
        uint64_t chance = hash_mix((uint64_t)clock_now(), disk->nonce);
        nanosleep(&(struct timespec){.tv_nsec = (long)(chance % (uint64_t)backoff)}, NULL);
    }
}

static status find_highest_mark(struct shared_pointer *pointer)
{
    int64_t marks = pointer->region + FIRST_MARK;
    for (;;) {
        int64_t mark = signal_find(pointer->disk, marks + pointer->known + 1, pointer->region + REGION_BYTES);
        if (mark == SIGNAL_NONE || mark == SIGNAL_UNKNOWN)
            return mark == SIGNAL_NONE ? OK : fail_locking(pointer);
        pointer->known = mark - marks;
    }
}

static status set_mark(struct shared_pointer *pointer, int64_t bytes)
{
    TRY(enter_critical_section(pointer));
    TRY(find_highest_mark(pointer));
    TRY(check_room(pointer, bytes));
    if (!signal_set(pointer->disk, pointer->region + FIRST_MARK + pointer->known + bytes))
        return fail_locking(pointer);
    pointer->known += bytes;
    pointer->marked = true;
    return OK;
}

static status advance_in_locks(struct shared_pointer *pointer, int64_t bytes, int64_t *before)
{
    disk_enter();
    pthread_mutex_lock(&pointer->disk->range_mutex);
    status error = bytes > 0 ? set_mark(pointer, bytes) : find_highest_mark(pointer);
    // This leaves the critical section, and clears the rank's old mark with it.
    if (bytes > 0)
        signal_clear(pointer->disk, pointer->region + FIRST_ENTRY,
                     pointer->region + FIRST_MARK + (error ? 0 : pointer->known));
    *before = pointer->known - bytes;
    pthread_mutex_unlock(&pointer->disk->range_mutex);
    disk_leave();
    return error;
}

// ---- In a window

static status update_counter(const struct shared_pointer *pointer, int op, int64_t *operand,
                             struct buffer result)
{
    struct datatype *type = &builtin_types[TYPE_INT64_T];
    return rma_update(&(struct rma_access){.window = pointer->window, .count = 1, .type = type},
                      &(struct update){op, type, buffer_of_bytes(operand, sizeof *operand), result});
}

// Ordered calls move the pointer without telling the counter, so it is first raised to what they left.
static status advance_in_window(struct shared_pointer *pointer, int64_t bytes, int64_t *before)
{
    int64_t known = pointer->known;
    TRY(check_room(pointer, bytes));
    TRY(update_counter(pointer, OP_MAX, &known, (struct buffer){0}));
    TRY(update_counter(pointer, OP_SUM, &bytes, buffer_of_bytes(before, sizeof *before)));
    TRY(epoch_flush(pointer->window, 0, AT_TARGET));
    pointer->known = larger(pointer->known, *before + bytes);
    return OK;
}

// ---- Either

status shared_pointer_open(struct shared_pointer *pointer, struct comm *comm, struct disk *disk,
                           int64_t region)
{
    *pointer = (struct shared_pointer){comm, disk, .region = region};
    if (region || comm->size == 1)
        return OK;
    struct info *hints = info_new();
    info_set(hints, "no_locks", comm->rank == 0 ? "false" : "true");
    struct window_plan plan = {MPI_WIN_FLAVOR_ALLOCATE, .size = sizeof(int64_t), .unit = 1, .info = hints};
    status error = window_new(&plan, comm, &pointer->window);
    info_free(hints);
    TRY(error);
    window_set_name(pointer->window, disk->path);
    return OK;
}

status shared_pointer_close(struct shared_pointer *pointer)
{
    if (!pointer->window)
        return OK;
    status error = pointer->window->lock_all ? epoch_unlock_all(pointer->window) : OK;
    keep_first_error(&error, window_free(pointer->window));
    return error;
}

status shared_pointer_advance(struct shared_pointer *pointer, int64_t bytes, int64_t *before)
{
    if (pointer->region)
        return advance_in_locks(pointer, bytes, before);
    // The epoch maps the memory of the host's other ranks, so it waits for the first use.
    if (pointer->window && !pointer->window->lock_all)
        TRY(epoch_lock_all(pointer->window, true));
    if (pointer->window)
        return advance_in_window(pointer, bytes, before);
    *before = pointer->known;
    pointer->known += bytes;
    return OK;
}

void shared_pointer_reset(struct shared_pointer *pointer, int64_t value)
{
    if (pointer->marked)
        signal_clear(pointer->disk, pointer->region + FIRST_MARK, pointer->region + REGION_BYTES);
    if (pointer->window)
        atomic_store((_Atomic int64_t *)(void *)pointer->window->base, value);
    pointer->marked = false;
    pointer->known = value;
}
