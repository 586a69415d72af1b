// What makes a program load Dunlin, whichever MPI it was built for.
#pragma once

#include "base/install.h"
#include "mpirun/words.h"

// Adds the loader hook to the environment of a program on this host.
void loading_prepare(struct strings *environment);
