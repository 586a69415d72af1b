// The link between a spawned job and its parents.
#pragma once

#include "comm/comm.h"

// What MPI_Comm_get_parent gives; NULL once the program has freed it.
INTERNAL struct comm *parent_comm;

// For MPI_Init. Does nothing unless the job was spawned.
status connect_to_parent(void);
