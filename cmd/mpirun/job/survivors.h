// A job that outlives its ranks (the setting fault_tolerance). Deaths go to every daemon, and to the mpiruns
// of the job's parent and children, which pass them on likewise. See boot/deaths.h.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

void survivors_start(const struct launch *launch, int host_count);

// Takes the packets that tell of a loss which the job outlives. False for any other.
bool survivors_take(const struct tree_packet *packet);

// Passes deaths on, except those that are already known. `data` is process ids, and `informant` the socket to
// the mpirun that sent them.
void survivors_spread(const void *data, size_t bytes, int informant);

// Tells the mpirun of a new spawned job of all deaths so far.
void survivors_brief(int socket);
