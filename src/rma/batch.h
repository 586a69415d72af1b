// Short packets to one peer on another host leave together, since each send costs a system call. What waits
// in a batch leaves with the first packet that must not wait, or in the next round of progress.
//
// Short writes wait, except the first ones of a run under a lock, which may be flags. A request for a lock
// waits, and so do short accesses behind it, so that a brief epoch is one packet each way.
// A batch serves all windows, so packets to one peer stay in order.
#pragma once

#include "rma/wire.h"

// Every packet of an origin is offered here first. If it is not taken, all earlier ones have left.
bool batch_take(const struct window_member *target, const struct rma_header *header,
                const struct buffer *payload);

// True while the request for the target's lock waits. The target will finish each access behind it at once.
bool batch_holds_lock(const struct window_member *target);

// Sends what waits, and ends all runs.
void batches_send(void);

// Gives each packet of an RMA_BATCH to `handler`, once all have arrived.
void batch_receive(struct peer *from, const struct packet *packet, packet_handler *handler);
