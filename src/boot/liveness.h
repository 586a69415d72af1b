// When a task dies before MPI_Init, srun leaves the others running, and neither PMI nor PMIx tells them. So
// ranks that have waited long take turns to ask Slurm which tasks are alive, and end the step if one is not.
#pragma once

#include "boot/foreign.h"

// Does nothing unless the ranks are the tasks of a Slurm step.
void liveness_begin(const struct foreign_task *task);

// Asks Slurm, if it is this rank's turn. It ends the step only before the deadline, and while the descriptor,
// which may be -1, is not readable.
void liveness_check_if_due(int descriptor, int64_t deadline);

// Waits until the descriptor is readable, asking Slurm at this rank's turns. False if `until` comes first.
bool liveness_await(int descriptor, int64_t until);
