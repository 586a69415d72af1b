// Starting and ending the library, for the world model, sessions and OpenSHMEM alike.
#pragma once

#include "base/status.h"

// MPI_Init and each session count as one user. The layers start for the first, and stay up after the last.
status library_open(int thread_level);
void library_close(bool has_passed_barrier); // the whole job's barrier, after which nothing is in flight
