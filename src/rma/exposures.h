// What the members of a window know of one another's memory.
//
// A member knows all about those on its own host. Of the others it needs only size and displacement unit.
// These take no memory if they are the same everywhere, and otherwise 16 bytes a rank in one table for each
// host.
#pragma once

#include "comm/comm.h"
#include "transport/shm/heap.h"

struct block_name {
    uint64_t offset, bytes;
};

struct exposure {
    int64_t size, unit;
    // For its own host only.
    uint64_t address;
    struct block_name control_block;
    uint64_t memory_position; // in the control's block, or in a shared window's
    int error_class;
};

struct exposures {
    struct exposure own;
    struct group *near;       // the members whose whole exposures are known
    struct exposure *of_near; // by their rank in that group
    struct shared_block table;
};

// Collective, once `own` is set. If any member's has an error class, it fails on all.
status exposures_exchange(struct exposures *exposures, struct comm *comm);

// Before the exchange, for this rank only.
struct exposure exposures_get(const struct exposures *exposures, const struct comm *comm, int rank);

// Once no member of the host will get one.
void exposures_clear(struct exposures *exposures);
