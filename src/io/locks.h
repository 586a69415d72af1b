// Byte-range locks on an open file. Locks on data keep accesses apart. Locks on single bytes far past the end
// of any file carry information between processes: they need no helper file, and vanish when their holder
// dies.
//
//   0           FILE_BYTES_MAX                        FLAGS_START
//   | data ...  | region | region | ... | region |    | FLAG_UNLOCKED_WRITES | FLAG_SIEVING |
//                 each for one shared pointer           see sieve.h
//
// Callers are between disk_enter and disk_leave.
#pragma once

#include "io/disk.h"

#define REGION_BYTES (INT64_C(1) << 52)
#define FLAGS_START (FILE_BYTES_MAX + (FILE_BYTES_MAX - REGION_BYTES))

// Waits for a lock on the data in [start, end). A thread holds one at a time, and none after a failure.
status lock_range(struct disk *disk, bool exclusive, int64_t start, int64_t end);

// Returns `outcome`, the result of the work under the lock, or the unlock's failure if that was OK.
status unlock_range(struct disk *disk, status outcome);

// These never wait. No two processes should lock the same byte, since the lock may be a shared one.
bool lock_byte(const struct disk *disk, int64_t byte);
void unlock_bytes(const struct disk *disk, int64_t start, int64_t end);

// Returns any one byte that another descriptor has locked in [start, end), or one of these.
enum { NO_LOCKED_BYTE = 0, LOCKS_UNKNOWN = -1 };
int64_t find_locked_byte(const struct disk *disk, int64_t start, int64_t end);
