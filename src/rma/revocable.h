// Revocable requests: contiguous puts and gets to the private memory of a rank on the same host, which
// complete whether or not that rank is in MPI.
//
// A target inside MPI replies to a packet five times sooner than process_vm_* copies a byte. A target that
// computes does not reply until its progress thread runs. So the origin sends the access as a packet, and if
// no reply comes in about the time that a kernel copy takes, withdraws it and has the kernel copy. Requests
// are numbered, and a compare-and-swap in the target's window_control decides which side performs each.
//
//   origin                            target
//   request n -->                     taken: n - 1 to n? It then serves the access, and replies
//   ... no reply ...
//   taken: n - 1 to n? It then copies; the target will drop the packet
#pragma once

#include "rma/origin.h"

// Tries to perform an RMA_PUT or RMA_GET. False if the caller must send `message` as an ordinary packet.
bool revocable_access(struct window_member *target, struct rma_message *message);

// At the target, for each revocable request in order. False if the origin has withdrawn it.
bool revocable_take(struct window_member *origin);

// For a window that is freed with no barrier. Once it returns, no origin's kernel copy touches the memory.
void revocable_close(struct window *window);

void revocable_forget(struct window_member *target);
