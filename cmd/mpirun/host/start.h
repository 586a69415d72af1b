// Turning the job's description into processes: directory, program, environment and binding.
#pragma once

#include "base/status.h"

// Starts the host's ranks, and counts them in `started`. The code of a failure is the job's exit status.
status start_ranks(int *started);
