// Decides when this host's part of the job is over, and then sends mpirun the last output and
// PACKET_FINISHED.
#pragma once

// Call it whenever a rank has ended or the last output stream has closed.
void finish_if_done(void);

// Finishes without waiting for the ranks.
void finish_now(void);
