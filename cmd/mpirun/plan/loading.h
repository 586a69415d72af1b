// What makes a program load Dunlin, whichever MPI it was built for.
#pragma once

#include "base/install.h"

// Returns "LD_AUDIT=..." for a process whose LD_AUDIT would have been `inherited`, which may be NULL.
char *loading_variable(const char *inherited);
