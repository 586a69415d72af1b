// Accesses to PEs that share no memory with this one, and their order and completion. The windows are locked
// for the whole run. Packets to one PE arrive in order, but RDMA is ordered with nothing.
#pragma once

#include "rma/access.h"
#include "shmem/state.h"

// With `waits`, the buffer is the program's again when these return.
void put_remote(const struct rma_access *access, struct buffer data, bool waits);
void get_remote(const struct rma_access *access, struct buffer room, bool waits);

// After this, a packet to the target follows all earlier puts to it. `target` may be NULL.
void await_rdma(const struct window_member *target);
