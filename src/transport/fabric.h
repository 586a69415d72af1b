// The one place that decides which transport reaches whom.
#pragma once

#include "transport/peer.h"

// After engine_start. In a job on several hosts it opens the network and exchanges cards. Later calls do
// nothing: transports stay open until the process exits.
status fabric_start(void);

// Sets the transport of a new peer, or fails the peer.
void fabric_attach(struct peer *peer);

// Bytes of headers and payloads so far. Each transport counts its own.
enum transport_kind { TRANSPORT_SHM, TRANSPORT_TCP, TRANSPORT_UCX, TRANSPORT_OFI, TRANSPORT_KINDS };
struct byte_counts {
    uint64_t sent, received;
};
INTERNAL struct byte_counts transport_bytes[TRANSPORT_KINDS];
