// Packets from a process to itself.
#pragma once

#include "transport/peer.h"

INTERNAL const struct transport self_transport;
