// Tells mpirun how this host's ranks ended. Each rank's failure is reported once, after its last output.
#pragma once

#include "mpirun/host/host.h"

// The rank's process has ended.
void failures_check_exit(struct rank *rank, int wait_status);

// An adopted rank has ended. `called_exit` is false if its connection just closed, and we cannot know why.
void failures_check_adopted(struct rank *rank, bool called_exit);

// The rank's MPI program closed its connection while it was using MPI. That is reported unless the rank's
// process soon ends, whose exit status makes a better report.
void failures_lose_program(struct rank *rank, pid_t program);
