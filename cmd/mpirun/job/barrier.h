// The barrier across hosts, at which mpirun also collects the ranks' addresses.
#pragma once

#include "mpirun/protocol/packet.h"

// `host_count` counts those that have ranks.
void barrier_init(int host_count, int rank_count);

// The host has no living rank, and is no longer waited for.
void barrier_lose_host(int host);

bool barrier_has_addresses(void);

// False if the packet is malformed.
bool barrier_arrive(const struct tree_packet *arrival);
