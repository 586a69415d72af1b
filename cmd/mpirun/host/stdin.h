// Gives mpirun's standard input to the ranks of this host that read it.
#pragma once

#include "mpirun/host/host.h"

// Returns the rank's end of a new pipe, or -1 and errno.
int stdin_open(const struct rank *rank);

// Each rank that reads answers with PACKET_INPUT_TAKEN, and only then may mpirun send more. A call with zero
// bytes ends the input.
void stdin_forward(const char *data, size_t bytes);
