// Memory that the ranks of one host can share: blocks of the job's memfd, named by their offset.
// Pages cost nothing until they are touched, and vanish with the job.
#pragma once

#include "transport/peer.h"

struct shared_block {
    void *memory;
    uint64_t offset; // tell this and `bytes` to the ranks that should map it
    size_t bytes;
};

// Zeroed and page-aligned.
status shared_allocate(size_t bytes, struct shared_block *block);
status shared_map(uint64_t offset, size_t bytes, struct shared_block *block);
void shared_unmap(struct shared_block *block);

// Unmaps, and gives the pages back. Whoever still maps the block reads zeros from then on.
void shared_free(struct shared_block *block);
