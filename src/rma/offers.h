// Contiguous puts and gets to a local member's private memory, which need no help from that member.
//
// A target that is inside MPI answers a packet five times sooner than the kernel copies a byte. One that
// computes does not answer until its progress thread looks in. So the origin *offers* the access as a packet,
// and if no reply comes in about the time that the kernel would take, withdraws it and has the kernel copy.
// Offers are numbered, and a compare-and-swap in the target's control settles which side takes each.
//
//   origin                            target
//   offer n -->                       taken: n - 1 to n? It then serves the access, and replies
//   ... no reply ...
//   taken: n - 1 to n? It then copies; the target will drop the packet
#pragma once

#include "rma/origin.h"

// For an RMA_PUT or RMA_GET. False if it has to go as an ordinary packet.
bool offers_carry(struct window_member *target, struct rma_message *message);

// At the target, for each offer in turn. False if the origin has withdrawn it.
bool offer_take(struct window_member *origin);

// For a window that is freed with no barrier. Once it returns, no origin's kernel copy touches the memory.
void offers_close(struct window *window);

void offers_forget(struct window_member *target);
