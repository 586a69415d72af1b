// The transport between ranks of one job on one host.
#pragma once

#include "transport/peer.h"

// Waits for no other rank: zeroed memory is a valid, empty state, so a rank may send to one that is late.
status shm_start(void);

void shm_attach(struct peer *peer);

// Tells the host's ranks whether this one will stay in the engine until all its offered messages have left.
void shm_set_attending(bool attending);
