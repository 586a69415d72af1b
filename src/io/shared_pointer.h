// The shared file pointer, kept in byte-range locks far beyond the end of the file. That needs no helper
// file, no thread and no help from other ranks, works on a read-only file, and leaves nothing behind after a
// crash.
//
// Each opening of a file has a region of lock offsets to itself. Between collective calls the pointer only
// grows, so each rank keeps a mark at the value where it last left the pointer, and the highest mark is the
// pointer.
#pragma once

#include "io/disk.h"

struct shared_pointer {
    int64_t region; // where it starts, or 0 if rank 0 could not lock one
    int64_t known;  // the highest value that this rank has seen, in bytes of the view
    bool marked;
};

// On rank 0, when the file is opened. `seed` should differ between openings.
int64_t shared_pointer_claim_region(const struct disk *disk, uint64_t seed);

// Gives the pointer's value, and then adds `bytes` to it. A file that one rank opened needs no locks.
status shared_pointer_advance(struct shared_pointer *pointer, struct disk *disk, int rank, int ranks,
                              int64_t bytes, int64_t *before);

// Every rank calls this, between two points at which they all meet.
void shared_pointer_reset(struct shared_pointer *pointer, const struct disk *disk, int64_t value);
