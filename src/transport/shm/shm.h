// The transport between ranks of one job on one host.
#pragma once

#include "transport/peer.h"

// Waits for no other rank: zeroed memory is a valid, empty state, so a rank may send to one that is late.
status shm_start(int worker_limit);

// What a rank of this host gave to shm_start, or 0 if it has yet to start.
int shm_worker_limit(int rank);

// For a worker other than the main one. False, on all ranks of the host, if there is no memory for its rings.
bool shm_open_endpoint(struct endpoint *endpoint);

void shm_attach(struct peer *peer);

// How many records have come from senders that had no ring of their own.
uint64_t shm_inbox_records(const struct endpoint *endpoint);
