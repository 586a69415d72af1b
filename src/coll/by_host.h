// A communicator's local group divided by its hosts. Where members belong to several jobs, each counts as a
// host of its own: they do not know each other's hosts, and all must come to the same answer.
#pragma once

#include "coll/sched/hosts.h"
#include "comm/create.h"

// The result is cached in the group, and lasts as long as that.
const struct hosts *hosts_of(struct comm *comm);

// As comm_duplicate, for an intracommunicator: the ranks of this host, in the parent's order.
struct comm *comm_of_host(struct comm *parent);

// Likewise the first rank of each host; NULL on the others.
struct comm *comm_of_leaders(struct comm *parent);
