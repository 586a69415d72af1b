// Which other jobs this process is connected to, in the standard's sense. The launcher is told, because a
// spawned job's failure ends its parent only while the two are connected.
#pragma once

#include "comm/comm.h"

// This process is about to share a communicator with `group`.
status connection_open(const struct group *group);

// Collective. Ends the connection to each job that this process shares no other communicator with.
status connection_close(struct comm *comm);
