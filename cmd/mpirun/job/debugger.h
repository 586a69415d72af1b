// The MPIR process acquisition interface, by which a debugger that starts or attaches to mpirun finds the
// ranks.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// If a debugger started mpirun, the ranks are told to wait in MPI_Init for PACKET_DEBUGGER_READY.
void debugger_add_launch(struct launch *launch);

// Takes the data of each host's PACKET_ALL_JOINED. With the last, it fills the table and tells the debugger.
bool debugger_take_ranks(const struct tree_packet *packet, char *host_name);
