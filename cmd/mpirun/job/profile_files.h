// The files of --profile and --trace, which mpirun writes.
//
// Both files are only appended to, in whole fragments that the daemons have made. So mpirun holds neither in
// memory, the mpirun of a spawned job adds to the same files, and a file is usable wherever writing stops.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Call it before any rank starts. Unless `quiet`, mpirun prints the files' paths when the job ends.
status profile_files_open(bool quiet);
bool profile_files_are_open(void);

// Adds the job to the profile, and sets the facts that make its daemons record.
void profile_files_add_launch(struct launch *launch);

// For PACKET_PROFILE and PACKET_TRACE.
void profile_files_take(const struct tree_packet *packet);

// Adds mpirun's report of a failure or a stall to the profile.
void profile_files_add_failure(const char *report);

// False if either file could not be written in full.
bool profile_files_close(int exit_status);
