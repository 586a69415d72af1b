// The daemon's side of boot/deaths.h: the log that its ranks read.
#pragma once

#include "mpirun/host/host.h"

int death_log_descriptor(void);

// PACKET_DEATHS.
void deaths_take(const struct tree_packet *deaths);

// Tell all ranks of the job that this one has died, or has finished with MPI in good order.
void deaths_announce(const struct rank *rank);
void deaths_announce_finish(const struct rank *rank);
