#include "io/sieve.h"

#include "base/clock.h"
#include "io/locks.h"

#include <string.h>

enum {
    // A system call costs about as much as moving this many bytes in vain.
    BYTES_WORTH_A_CALL = 16 << 10,
    BYTES_WORTH_A_REMOTE_CALL = 64 << 10,
    CALLS_IN_SIEVED_WRITE = 6
};

// Each flag is a range of bytes. A descriptor sets the flag by locking its own byte in that range.
enum flag { FLAG_UNLOCKED_WRITES, FLAG_SIEVING };
#define FLAG_BYTES (REGION_BYTES / 4)

static int64_t flag_start(enum flag flag)
{
    return FLAGS_START + flag * FLAG_BYTES;
}

static bool flag_set(const struct disk *disk, enum flag flag)
{
    return lock_byte(disk, flag_start(flag) + (int64_t)(disk->nonce % FLAG_BYTES));
}

static void flag_clear(const struct disk *disk, enum flag flag)
{
    unlock_bytes(disk, flag_start(flag), flag_start(flag) + FLAG_BYTES);
}

static int64_t flag_find(const struct disk *disk, enum flag flag)
{
    return find_locked_byte(disk, flag_start(flag), flag_start(flag) + FLAG_BYTES);
}

bool sieve_announce_unlocked_writes(struct disk *disk)
{
    if (!flag_set(disk, FLAG_UNLOCKED_WRITES))
        return false;
    while (flag_find(disk, FLAG_SIEVING) > NO_LOCKED_BYTE)
        nanosleep(&(struct timespec){.tv_nsec = 200 * MICROSECOND}, NULL);
    return true;
}

void sieve_withdraw_unlocked_writes(struct disk *disk)
{
    flag_clear(disk, FLAG_UNLOCKED_WRITES);
}

int64_t sieve_break_even(const struct file *file, bool writing, int64_t span_bytes, int64_t data_bytes)
{
    enum preference preference = writing ? file->hints.sieve_write : file->hints.sieve_read;
    if (preference == DISABLED || (writing && !(file->is_sieving && file->disk.readable)))
        return INT64_MAX;
    if (preference == ENABLED)
        return 1;
    int64_t wasted = (writing ? 2 : 1) * span_bytes - data_bytes;
    return (writing ? CALLS_IN_SIEVED_WRITE : 1) +
           wasted / (file->disk.is_local ? BYTES_WORTH_A_CALL : BYTES_WORTH_A_REMOTE_CALL);
}

// Sieving needs locks that all hosts see, since other hosts may have opened the file too. An opening that
// spans hosts has tested that; one on a single host goes by the mount options.
bool sieve_suits_view(const struct file *file)
{
    const struct datatype *filetype = file->view.filetype;
    enum preference preference = file->hints.sieve_write;
    bool are_locks_global = file->disk.has_global_locks || file->host_count > 1;
    if (!file->disk.writable || !file->has_locks || preference == DISABLED || filetype->size == 0 ||
        filetype->size == filetype->extent)
        return false;
    return preference == ENABLED ||
           (are_locks_global &&
            view_has_more_runs(&file->view, 0, filetype->size, filetype->size / BYTES_WORTH_A_REMOTE_CALL));
}

status span_lock(struct span_lock *lock, int64_t start, int64_t end)
{
    struct file *file = lock->file;
    bool is_wanted = file->atomic || file_needs_cache_locks(file) || (lock->writing && file->is_sieving);
    if (is_wanted && !lock->is_covered) {
        bool exclusive = lock->writing && (lock->sieved || file->atomic || file->disk.on_nfs);
        TRY(lock_range(&file->disk, exclusive, start, end));
        lock->is_locked = true;
    }
    if (lock->writing && lock->sieved) {
        lock->sieved = flag_set(&file->disk, FLAG_SIEVING) &&
                       flag_find(&file->disk, FLAG_UNLOCKED_WRITES) == NO_LOCKED_BYTE;
        if (!lock->sieved)
            flag_clear(&file->disk, FLAG_SIEVING);
    }
    return OK;
}

// An NFS client writes back when it unlocks, but Linux 4.18 loses the error if that fails. So flush first.
status span_unlock(struct span_lock *lock, status outcome)
{
    struct disk *disk = &lock->file->disk;
    if (lock->writing && disk->on_nfs && lock->is_locked)
        keep_first_error(&outcome, disk_flush(disk));
    if (lock->writing && lock->sieved)
        flag_clear(disk, FLAG_SIEVING);
    return lock->is_locked ? unlock_range(disk, outcome) : outcome;
}

status sieve_fill(struct disk *disk, char *sieve, int64_t start, int64_t end)
{
    int64_t got = 0;
    TRY(disk_transfer(disk, false, sieve, end - start, start, &got));
    memset(sieve + got, 0, (size_t)(end - start - got));
    return OK;
}
