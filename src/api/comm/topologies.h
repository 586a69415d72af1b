// What the calls on Cartesian and graph topologies share.
#pragma once

#include "api/comm/checks.h"
#include "comm/topology.h"

status check_topology(const struct comm *comm, int kind);

// Copies an array of the topology's out to the program, as far as there is room.
status give_integers(const char *what, const int *from, int count, int *to, int room);

// Ranks keep their order, and those past `count` are left out: `*newcomm` is NULL for them.
status comm_of_first_ranks(struct comm *comm, int64_t count, struct comm **newcomm);

// The rank that this process would have in that communicator.
status map_to_first_ranks(const struct comm *comm, int64_t count, int *newrank);
