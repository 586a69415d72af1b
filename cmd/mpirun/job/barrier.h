// The barrier across hosts, at which mpirun also collects the ranks' addresses.
#pragma once

#include "mpirun/tree/packet.h"

// `host_count` counts those that have ranks.
void barrier_init(int host_count, int rank_count);

// False if the packet is malformed.
bool barrier_arrive(const struct packet *arrival);
