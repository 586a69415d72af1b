// Passing mpirun's standard input to ranks that cannot simply inherit it, a piece at a time.
#pragma once

#include "mpirun/protocol/packet.h"

// `host` has all the readers, or is ALL_HOSTS.
void input_start(int host, int readers);

void input_taken(const struct tree_packet *taken);
