// A run of short writes to one peer leaves in few packets, since each costs a system call. This is for epochs
// that take no lock, in which programs issue such runs.
//
// The first writes of a run leave at once. The others wait for a packet that must not wait, or for the next
// round of progress. A batch serves all windows, so packets to one peer stay in order.
#pragma once

#include "rma/wire.h"

// Every packet of an origin is offered here first. If it is not taken, all earlier ones have left.
bool batch_take(struct peer *peer, const struct rma_header *header, const struct buffer *payload);

// Sends what waits, and ends all runs.
void batches_send(void);

// Gives each packet of an RMA_BATCH to `handler`, once all have arrived.
void batch_receive(struct peer *from, const struct packet *packet, packet_handler *handler);
