// The files of --profile and --trace, which mpirun writes.
//
// Both only ever grow at their ends, by whole fragments that the daemons have made. So mpirun holds none of
// it in memory, the mpirun of a spawned job adds to the same files, and either can be opened whenever writing
// stops.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Before any rank starts. Unless `quiet`, mpirun says in the end where they are.
status profile_files_open(bool quiet);
bool profile_files_are_open(void);

// Enters the job, and has its daemons record it.
void profile_files_add_launch(struct launch *launch);

// For PACKET_PROFILE and PACKET_TRACE.
void profile_files_take(const struct tree_packet *packet);

// What mpirun said of a failure or a stall.
void profile_files_add_failure(const char *report);

// False if some of it could not be written.
bool profile_files_close(int exit_status);
