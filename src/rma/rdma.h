// Puts and gets by RDMA, where the transport has it.
//
// An origin asks for a target's key at its first such access, and goes on by packets until the reply is
// there. The target registers its window only then, so a window that has no such accesses pins no memory.
#pragma once

#include "rma/window.h"
#include "transport/rdma.h"

// Shorter accesses are faster as packets, which can share one confirmation. The exception is a granted lock
// with a hardware adapter.
enum { RDMA_BYTES_MIN = 32 << 10 };

// The target's window, or NULL if the access has to go by packets.
struct rdma_region *rdma_reach(struct window_member *target);

// For the reply to RMA_KEY. NULL if the window cannot be registered.
const struct memory_key *rdma_own_key(struct window *window);

void rdma_forget(struct window_member *target);
void rdma_withdraw(struct window *window);
