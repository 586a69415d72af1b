// The system calls on one open file, with their failures as MPI errors that name the path and the cause.
#pragma once

#include "base/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

// Data lies below this offset. See locks.h for what lies above it.
#define FILE_BYTES_MAX (INT64_C(1) << 62)

struct disk {
    char *path; // absolute, since the program may change folder
    int descriptor;
    bool readable, writable; // the descriptor's access mode
    bool on_nfs, is_local;   // other network file systems are neither
    bool has_global_locks;   // going by the file system's type and mount options
    uint64_t nonce;          // differs between descriptors, on all hosts
    atomic_bool changed;     // by this rank, since it last flushed
    // Locks belong to the descriptor, so they do not keep this process's own threads apart.
    pthread_mutex_t range_mutex;
};

// Bracket calls that may wait for a disk with these two, which give up and retake the engine's lock.
void disk_enter(void);
void disk_leave(void);

// Takes a name as the program gave it, perhaps with a prefix such as "ufs:".
void disk_init(struct disk *disk, const char *name);
void disk_destroy(struct disk *disk);

// These call disk_enter and disk_leave themselves.
status disk_open(struct disk *disk, int flags, mode_t permissions); // O_WRONLY also reads, if it may
status disk_open_again(struct disk *disk, int flags); // a file that another host may just have made
status disk_close(struct disk *disk);
status disk_delete(const struct disk *disk);
status disk_sync(struct disk *disk);
status disk_size(struct disk *disk, int64_t *size);
status disk_resize(struct disk *disk, int64_t size);
status disk_reserve(struct disk *disk, int64_t size);

// Call the rest between disk_enter and disk_leave.

// Adds what it moved to `*moved`. Only a read at the end of the file moves less than `bytes`.
status disk_transfer(struct disk *disk, bool writing, char *data, int64_t bytes, int64_t offset,
                     int64_t *moved);

status disk_flush(struct disk *disk);

// Says "cannot <action> <path>: <errno's text>".
COLD status disk_fail(const char *action, const char *path);
