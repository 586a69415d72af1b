// The patterns of Hydra's -prepend-pattern, -outfile-pattern and -errfile-pattern.
#pragma once

#include "mpirun/plan/plan.h"

// Replaces %r, %h, %p, %g, %t and %%, and keeps all else. The caller frees the result.
char *pattern_expand(const char *pattern, const struct launch_plan *plan, int rank);
