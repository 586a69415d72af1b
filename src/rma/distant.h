// Long puts and gets by the network itself, where the transport has them.
//
// An origin asks for a target's key at its first such access, and goes on by packets until the answer is
// there. The target registers its window only then, so a window that has no long accesses pins no memory.
#pragma once

#include "rma/window.h"
#include "transport/one_sided.h"

// Shorter accesses gain more from packets, which can share one confirmation.
enum { DISTANT_BYTES_MIN = 32 << 10 };

// The target's window, or NULL if the access has to go by packets.
struct distant_memory *distant_reach(struct member *target);

// For the answer to RMA_KEY. NULL if the window cannot be registered.
const struct memory_key *distant_own_key(struct window *window);

void distant_forget(struct member *target);
void distant_withdraw(struct window *window);
