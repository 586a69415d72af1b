// Packets from a process to itself.
#pragma once

#include "transport/peer.h"

void self_attach(struct peer *peer);
