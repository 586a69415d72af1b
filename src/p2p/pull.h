// A rendezvous over RDMA. The RTS carries the key to the sender's buffer, so the receiver gets the data while
// the sender computes, and only a FIN goes back. Over several TCP rails, a get is what stripes the data.
#pragma once

#include "p2p/channel.h"
#include "transport/rdma.h"

// ---- The sender

// Registers the send's buffer, and returns the key for its RTS. NULL if the data must be sent instead.
const struct memory_key *pull_export(const struct transfer *send);
void pull_end_export(const struct transfer *send);

// ---- The receiver

// Keeps the key from an RTS's payload, until pull_forget_key or pull_start.
void pull_keep_key(struct channel *channel, uint64_t rts_number, const struct packet *packet);
void pull_forget_key(struct channel *channel, uint64_t rts_number);

// Starts the RDMA read, and calls `done` when it ends. False if the receiver must send a CTS instead.
bool pull_start(struct transfer *receive, uint64_t rts_number, void (*done)(void *receive, status result));

// Frees the channel's registrations and keys, after its peer has failed.
void pull_fail(struct channel *channel);
