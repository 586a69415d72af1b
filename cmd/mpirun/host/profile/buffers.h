// A daemon's part in --profile and --trace: it gives its ranks their profile buffers, and sends mpirun what
// they hold.
#pragma once

#include "mpirun/host/host.h"

// Makes a profile buffer for an MPI program that joins as this rank. The caller closes the descriptor, which
// is -1 if nothing is being recorded.
int profile_buffers_open(const struct rank *rank, uint32_t job_id);

// The rank's program is gone.
void profile_buffers_note_end(const struct rank *rank);

// Call it once the ranks have ended. `sent` runs, perhaps at once, when everything has been sent.
void profile_buffers_close(struct trigger *sent);
