// Which MPI library the ranks run on: Dunlin's, or their own by way of PMI or PMIx. Ranks that differ in this
// cannot reach each other.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Takes PACKET_LIBRARY. It says once that Dunlin's library is not in use, and ends a job that mixes
// libraries.
void libraries_check(const struct setup *setup, const struct tree_packet *joined, bool quiet);

// Every rank has joined at least once.
void libraries_note_all_joined(void);
