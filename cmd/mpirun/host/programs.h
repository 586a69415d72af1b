// Counts the MPI programs that join as each rank, whichever library they use, and tells mpirun about them.
// A script may run one after another: the ranks' nth programs are round n.
#pragma once

#include "mpirun/host/host.h"

#define BACKGROUND_PROGRAM                                                                                   \
    "rank %d on %s exited and left its MPI program in the background; a script must wait for it"

// `protocol` is "PMI" or "PMIx" for a program that runs on its own MPI, and otherwise empty.
void programs_count(struct rank *rank, pid_t program, const char *protocol);

// Tells mpirun that the rank's program waits for all others. From then on, a rank that exits without joining
// fails the job.
void programs_require_all(const struct rank *rank);
