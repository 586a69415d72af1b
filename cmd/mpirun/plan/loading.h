// The variables that make a program load Dunlin, whichever MPI it was built for.
#pragma once

#include "base/install.h"
#include "mpirun/words.h"

// Adds the loader hook to the environment of a program on this host.
void loading_prepare(struct strings *environment);

// Adds or removes the hook and all else that a shell needs. Returns the names of the variables concerned.
struct strings loading_change_shell(struct strings *environment, bool undo);
