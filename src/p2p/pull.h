// A rendezvous over RDMA. The RTS carries the key to the sender's buffer, so the receiver gets the data while
// the sender computes, and only a FIN goes back. Over several TCP rails, a get is what stripes the data.
#pragma once

#include "p2p/channel.h"
#include "transport/rdma.h"

// ---- The sender

// The key for its RTS, or NULL if the data is to be sent instead.
const struct memory_key *pull_export(const struct transfer *send);
void pull_end_export(const struct transfer *send);

// ---- The receiver

// The key is the payload of an RTS, and is kept until one of the next two.
void pull_keep_key(struct channel *channel, uint64_t rts_number, const struct packet *packet);
void pull_forget_key(struct channel *channel, uint64_t rts_number);

// False if the data has to be asked for. Otherwise `done` gets the receive when it has the data.
bool pull_start(struct transfer *receive, uint64_t rts_number, void (*done)(void *receive, status result));

// The peer has failed.
void pull_fail(struct channel *channel);
