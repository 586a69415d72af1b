// Packets over a netmod.
//
// The frames for a peer are cut into numbered pieces. A piece is a message, which may also lend the receiver
// a run of payload to fetch straight into its receive stream.
#pragma once

#include "transport/netmod/netmod.h"

// Uses the netmod until the process exits.
void netmod_start(const struct netmod *chosen);

// `address` is the peer's, from its opening, and stays valid.
void netmod_attach(struct peer *peer, const void *address);

// Connects if need be. NULL if the peer has another transport, or its link is broken.
struct netmod_peer *relay_endpoint(struct peer *peer);
