// Files. Every collective call here gives the same error class on all ranks.
#pragma once

#include "engine/request.h"
#include "io/async.h"
#include "io/disk.h"
#include "io/hints.h"
#include "io/representation.h"
#include "io/shared_pointer.h"
#include "io/view.h"

struct file {
    struct object object;
    struct errhandler *errhandler;
    struct comm *comm; // a private duplicate
    int mode;
    bool atomic;
    bool has_locks;  // all ranks see one another's byte-range locks
    bool is_sieving; // see sieve.h
    struct disk disk;
    struct file_hints hints;
    int host_count;

    struct datatype *etype, *filetype; // as the program gave them
    const struct representation *representation;
    struct view view;
    int64_t etype_bytes; // in the file
    int64_t pointer;     // in bytes of the view
    struct shared_pointer shared_pointer;

    // Two queues, since a collective call may wait for other ranks, and an independent one must not.
    struct async_queue independent_queue, collective_queue;
    struct request *split; // the split collective in progress, or NULL
    status unreported;     // of a request that the program freed; the next sync or close returns it
};
HAS_ERRHANDLER(struct file);

status file_open(struct comm *comm, const char *name, int mode, const struct info *info,
                 struct file **opened);

// The caller drops the handle, whether or not this fails.
status file_close(struct file *file);

// The standard has the program complete its nonblocking calls before it changes the file's state. Calls that
// change it wait here first, so a program that breaks the rule loses no data.
void file_finish_pending(struct file *file);

status file_sync(struct file *file);
status file_set_atomicity(struct file *file, bool atomic);

// A collective call that fails a check on one rank must not leave the others waiting. So these take the
// result of the caller's checks, and do nothing unless it is OK on all ranks.
status file_resize(struct file *file, status checks, int64_t size,
                   status (*resize)(struct disk *disk, int64_t size));
status file_seek_shared(struct file *file, status checks, int64_t offset, int whence);

// `displacement` may be MPI_DISPLACEMENT_CURRENT.
status file_set_view(struct file *file, status checks, int64_t displacement, struct datatype *etype,
                     struct datatype *filetype, const char *representation, const struct info *info);

// Turns a count of etypes from MPI_SEEK_SET, _CUR or _END into bytes of the view.
status file_locate(struct file *file, int64_t offset, int whence, int64_t current, int64_t *located);

// Collective: the ranks advance the shared pointer in their order.
status file_advance_in_order(struct file *file, status checks, int64_t bytes, int64_t *before);
