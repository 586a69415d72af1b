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
    // Known only to members on the same host.
    uint64_t address;
    struct block_name control_block;
    uint64_t memory_position; // offset in the control block, or in a shared window's `whole_block`
    int error_class;
};

struct exposures {
    struct exposure own;
    struct group *near;       // the members whose whole exposures are known
    struct exposure *of_near; // by their rank in that group
    struct shared_block table;
};

// Collective; set `own` first. Fails on all members if any has set `error_class`.
status exposures_exchange(struct exposures *exposures, struct comm *comm);

// Before exposures_exchange, `rank` must be this rank.
struct exposure exposures_get(const struct exposures *exposures, const struct comm *comm, int rank);

// Call only once no member on this host will call exposures_get again: they share the table.
void exposures_clear(struct exposures *exposures);
