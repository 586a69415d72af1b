// Byte-range locks on an open file. Those on data keep accesses apart. Those far past the end of any file are
// signals between processes, which need no helper file and vanish when their holder dies.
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

// Returns `outcome`, which is that of the work under the lock, or else its own failure.
status unlock_range(struct disk *disk, status outcome);

// Signals never wait. No two processes should set the same byte, since the lock may be a shared one.
bool signal_set(const struct disk *disk, int64_t byte);
void signal_clear(const struct disk *disk, int64_t start, int64_t end);

// The byte of any one signal that another descriptor has set in [start, end), or one of these.
enum { SIGNAL_NONE = 0, SIGNAL_UNKNOWN = -1 };
int64_t signal_find(const struct disk *disk, int64_t start, int64_t end);
