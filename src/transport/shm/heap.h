// Memory that the ranks of one host can share: blocks of the job's memfd, named by their offset.
// Pages cost nothing until they are touched, and vanish with the job.
//
//   | free list | fixed part | block | free | block | block | free | block |
//   0                        ^ start                                       ^ start + used
#pragma once

#include "base/status.h"

#include <sys/types.h>

struct shared_block {
    void *memory;
    uint64_t offset; // tell this and `bytes` to the ranks that should map it
    size_t bytes;
};

// Maps the fixed part, which is zeroed at first. Every rank of the host gives the same size.
status heap_start(size_t fixed_bytes, void **fixed_part);

// Zeroed and page-aligned.
status shared_allocate(size_t bytes, struct shared_block *block);
status shared_map(uint64_t offset, size_t bytes, struct shared_block *block);
void shared_unmap(struct shared_block *block);

// Maps a block of another job on this host, given its owner's process id and `job.shared_file`.
status shared_map_from(pid_t owner, int shared_file, uint64_t offset, size_t bytes,
                       struct shared_block *block);

// Allocates a block that no other rank will map. It has no offset, and a forked child gets its own copy.
status private_allocate(size_t bytes, struct shared_block *block);

// Gives up a block of either kind, and its pages. Any one rank may do this, once no rank will touch
// the block again: its offset is reused.
void shared_free(struct shared_block *block);
