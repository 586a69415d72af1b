// The shared file pointer. It needs no helper file, and no help from a rank that is computing.
//
// Where all hosts see the file's locks, the pointer is kept in a region of locked bytes (see locks.h) that
// this opening has to itself. Between collective calls it only grows. So each rank locks the byte for the
// value at which it last left the pointer, and the highest locked byte is the pointer.
//
//   | claim |   | entry of rank 0, 1, ... |   | one byte for each value ... |
//   0           FIRST_ENTRY                   FIRST_VALUE
//
// Elsewhere it is a counter in a window on rank 0, which costs that rank a progress thread.
#pragma once

#include "comm/comm.h"
#include "io/disk.h"

struct shared_pointer {
    struct comm *comm;
    struct disk *disk;
    int64_t region;        // the offset of its region, or 0
    struct window *window; // used if there is no region
    int64_t known;         // the highest value that this rank has seen, in bytes of the view
    bool has_locked_value;
};

// Rank 0 claims a region, or gets 0 if it cannot lock. Each other rank then checks that it sees the claim.
int64_t shared_pointer_claim_region(const struct disk *disk);
bool shared_pointer_sees_claim(const struct disk *disk, int64_t region);

// Collective, as is closing. `region` is 0 unless all ranks see it.
status shared_pointer_open(struct shared_pointer *pointer, struct comm *comm, struct disk *disk,
                           int64_t region);
status shared_pointer_close(struct shared_pointer *pointer);

// Gives the pointer's value, and then adds `bytes` to it.
status shared_pointer_advance(struct shared_pointer *pointer, int64_t bytes, int64_t *before);

// Every rank calls this, between two barriers.
void shared_pointer_reset(struct shared_pointer *pointer, int64_t value);
