// Short packets to one peer on another host leave together, since each send costs a system call. A batch
// leaves with the first packet that must not wait, or in the next round of progress.
//
// Short writes wait, except the first two of a burst under a lock, which may be flags that the target polls.
// A lock request waits, and so do short accesses behind it, so that a brief epoch is one packet each way. A
// batch serves all windows, so packets to one peer stay in order.
#pragma once

#include "rma/wire.h"

// Called first for every packet to a remote target. If it returns false, the caller sends the packet, and all
// earlier ones have been sent.
bool batch_take(const struct window_member *target, const struct rma_header *header,
                const struct buffer *payload);

// True while the lock request for this target is still in a batch. The target will finish each access behind
// it at once.
bool batch_holds_lock(const struct window_member *target);

// Sends all batches, and ends all bursts.
void batches_send(void);

// Gives each packet of an RMA_BATCH to `handler`, once all have arrived.
void batch_receive(struct peer *from, const struct packet *packet, packet_handler *handler);
