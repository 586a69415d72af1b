// The MPIR process acquisition interface, by which a debugger that starts or attaches to mpirun finds the
// ranks.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// If a debugger started mpirun, the ranks are told to wait in MPI_Init for PACKET_DEBUGGER_READY.
void debugger_add_launch(struct launch *launch);

// Takes each host's PACKET_ALL_JOINED. Once all ranks are known, it tells the debugger.
bool debugger_take_ranks(const struct tree_packet *packet, char *host_name);
