// The transport between ranks of one job on one host.
#pragma once

#include "transport/peer.h"

// Waits for no other rank: zeroed memory is a valid, empty state, so a rank may send to one that is late.
status shm_start(void);

void shm_attach(struct peer *peer);
