// The one place that decides which transport reaches whom.
#pragma once

#include "net/address.h"
#include "transport/peer.h"

// After engine_start. Until fabric_open, the process can reach only itself.
status fabric_prepare(int worker_limit, const struct receiver *receiver);

// Once `job` is complete (boot/late.h). In a job on several hosts it opens the network and publishes this
// rank's addresses, without waiting for other ranks. Transports stay open until the process exits.
status fabric_open(void);

// How many workers of that process this one can reach: 1 unless they share memory.
int fabric_worker_limit(process_id process);

// For a worker other than the main one. NULL, on all ranks of the host, if there is no memory for it.
struct endpoint *fabric_open_endpoint(struct worker *worker);

// Call it before using a peer that shared memory does not reach. It waits until every rank has published.
status fabric_await_network(void);

// Whether peers may still be receiving when this process exits. It then stays until they have all its data.
void fabric_linger_at_exit(bool lingers);

// Sets the transport of a new peer, or fails the peer.
void fabric_attach(struct peer *peer);

// Ends what the transports have under way with a peer that has failed.
void fabric_detach(struct peer *peer);

// True for this process and those that shared memory reaches. Both ends get the same answer.
bool fabric_shares_memory(process_id process);

// ---- For transports

// Where a rank of this job listens for TCP. False if it does not.
bool fabric_tcp_address(int rank, struct tcp_address *listener);

// As peer_name, for this process.
const char *fabric_own_name(char name[PEER_NAME_BYTES]);

// Fails the peer with a message that names both ends.
void fabric_lose(struct peer *peer, const char *over, const char *cause);
