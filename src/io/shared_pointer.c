#include "io/shared_pointer.h"

#include "base/clock.h"
#include "base/map.h"
#include "comm/info.h"
#include "io/locks.h"
#include "rma/access.h"

#define FIRST_ENTRY INT64_C(2)
#define FIRST_VALUE (INT64_C(1) << 32)
#define REGIONS ((FLAGS_START - FILE_BYTES_MAX) / REGION_BYTES)

static status check_room(const struct shared_pointer *pointer, int64_t bytes)
{
    if (bytes >= REGION_BYTES - FIRST_VALUE - 1 - pointer->known)
        return fail(MPI_ERR_VALUE_TOO_LARGE, "a shared file pointer cannot pass 4 PB");
    return OK;
}

// ---- In locks

int64_t shared_pointer_claim_region(const struct disk *disk)
{
    enum { ATTEMPTS = 32 };
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        int64_t region = FILE_BYTES_MAX + (int64_t)(hash_mix(disk->nonce, attempt) % REGIONS) * REGION_BYTES;
        if (lock_byte(disk, region) && find_locked_byte(disk, region, region + 1) == NO_LOCKED_BYTE)
            return region;
        unlock_bytes(disk, region, region + 1);
    }
    return 0;
}

bool shared_pointer_sees_claim(const struct disk *disk, int64_t region)
{
    return region && find_locked_byte(disk, region, region + 1) == region;
}

static COLD status fail_locking(const struct shared_pointer *pointer)
{
    return disk_fail("lock the shared pointer of", pointer->disk->path);
}

// A read-only file has no exclusive locks. So a rank locks its own entry, and backs off if another is locked.
static status enter_critical_section(const struct shared_pointer *pointer)
{
    const struct disk *disk = pointer->disk;
    int64_t entries = pointer->region + FIRST_ENTRY, own = entries + pointer->comm->rank;
    for (int64_t backoff = 20 * MICROSECOND;; backoff = smaller(2 * backoff, 50 * MILLISECOND)) {
        int64_t other = lock_byte(disk, own) ? find_locked_byte(disk, entries, pointer->region + FIRST_VALUE)
                                             : LOCKS_UNKNOWN;
        if (other == NO_LOCKED_BYTE || other == LOCKS_UNKNOWN)
            return other == NO_LOCKED_BYTE ? OK : fail_locking(pointer);
        unlock_bytes(disk, own, own + 1);
        uint64_t chance = hash_mix((uint64_t)clock_now(), disk->nonce);
        nanosleep(&(struct timespec){.tv_nsec = (long)(chance % (uint64_t)backoff)}, NULL);
    }
}

static status find_highest_value(struct shared_pointer *pointer)
{
    int64_t values = pointer->region + FIRST_VALUE;
    for (;;) {
        int64_t locked =
            find_locked_byte(pointer->disk, values + pointer->known + 1, pointer->region + REGION_BYTES);
        if (locked == NO_LOCKED_BYTE || locked == LOCKS_UNKNOWN)
            return locked == NO_LOCKED_BYTE ? OK : fail_locking(pointer);
        pointer->known = locked - values;
    }
}

static status lock_next_value(struct shared_pointer *pointer, int64_t bytes)
{
    TRY(enter_critical_section(pointer));
    TRY(find_highest_value(pointer));
    TRY(check_room(pointer, bytes));
    if (!lock_byte(pointer->disk, pointer->region + FIRST_VALUE + pointer->known + bytes))
        return fail_locking(pointer);
    pointer->known += bytes;
    pointer->has_locked_value = true;
    return OK;
}

static status advance_in_locks(struct shared_pointer *pointer, int64_t bytes, int64_t *before)
{
    disk_enter();
    pthread_mutex_lock(&pointer->disk->range_mutex);
    status error = bytes > 0 ? lock_next_value(pointer, bytes) : find_highest_value(pointer);
    // One unlock both leaves the critical section and clears this rank's previous value.
    if (bytes > 0)
        unlock_bytes(pointer->disk, pointer->region + FIRST_ENTRY,
                     pointer->region + FIRST_VALUE + (error ? 0 : pointer->known));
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

// Ordered calls move the pointer without updating the counter, so the counter is first raised to `known`.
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
    // MPI_Win_lock_all maps the memory of the host's other ranks, so it is put off until the first use.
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
    if (pointer->has_locked_value)
        unlock_bytes(pointer->disk, pointer->region + FIRST_VALUE, pointer->region + REGION_BYTES);
    if (pointer->window)
        atomic_store((_Atomic int64_t *)(void *)pointer->window->base, value);
    pointer->has_locked_value = false;
    pointer->known = value;
}
