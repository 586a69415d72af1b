// Data sieving: one long read or write in place of many short ones.
//
//   file   | A . . A . . A . . A |    A: the bytes to write    .: holes, which others may be writing
//          read it all, put the As in, write it all back
//
// A write that lands in a hole meanwhile would be lost, so nothing else may write the span until that is
// over.
//
// - An opening of a file in which some rank has a finely strided view is a *sieving* one. All its writes lock
//   their span, exclusively if they are sieved.
// - Any other opening writes with no locks, and its rank 0 holds FLAG_UNLOCKED_WRITES to say so.
// - A sieved write sets FLAG_SIEVING, and goes ahead only if it then finds no FLAG_UNLOCKED_WRITES. Whoever
//   sets that flag waits until it finds no FLAG_SIEVING. So the two never overlap.
//
// Callers are between disk_enter and disk_leave.
#pragma once

#include "io/file.h"

// Whether this rank's view and hints would have it sieve writes.
bool sieve_suits_view(const struct file *file);

// On rank 0, while no rank writes. False if the file system has no locks.
bool sieve_announce_unlocked_writes(struct disk *disk);
void sieve_withdraw_unlocked_writes(struct disk *disk);

// A span is sieved if it has more runs than this.
int64_t sieve_break_even(const struct file *file, bool writing, int64_t span_bytes, int64_t data_bytes);

// Locks a span for an access, as far as sieving, NFS and atomic mode require. The caller sets `sieved` to ask
// for sieving, and span_lock clears it if that is unsafe. Spans nest: an inner one is covered by the outer
// one's lock.
struct span_lock {
    struct file *file;
    bool writing, sieved;
    bool is_covered; // by an outer lock
    bool is_locked;
};
status span_lock(struct span_lock *lock, int64_t start, int64_t end);

// Returns `outcome`, the result of the access, or the unlock's failure if that was OK.
status span_unlock(struct span_lock *lock, status outcome);

// An NFS client writes back whole cached pages, and reads stale ones, unless the range is locked.
static inline bool file_needs_cache_locks(const struct file *file)
{
    return file->disk.on_nfs && file->comm->size > 1 && file->disk.writable;
}

// Reads a span in order to write it back. What lies past the end of the file reads as zeros.
status sieve_fill(struct disk *disk, char *sieve, int64_t start, int64_t end);
