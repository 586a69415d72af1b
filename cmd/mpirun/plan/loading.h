// What makes a program load Dunlin, whichever MPI it was built for.
#pragma once

#include "base/install.h"
#include "mpirun/words.h"

// Adds the loader hook to the environment of a program on this host.
void loading_prepare(struct words *environment);

// Returns "LD_AUDIT=..." for a process whose LD_AUDIT would have been `inherited`, which may be NULL.
char *loading_variable(const char *inherited);
