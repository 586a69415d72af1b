// The target's side of accesses that travel as packets.
#pragma once

#include "rma/window.h"

packet_handler target_on_packet;
void target_on_peer_failed(struct peer *peer);

// Serves the packets that were deferred while the origin waited for its lock.
void target_serve_backlog(struct window_member *origin);

// Drops what this rank keeps for an origin.
void target_forget(struct window_member *origin);
