// Files for the ranks' output: those of --output-filename, laid out as Open MPI does, or of Hydra's patterns.
#pragma once

#include "mpirun/plan/plan.h"

// Creates the files, empty, if the plan asks for any.
status rank_files_create(const struct launch_plan *job_plan);

// `stream` is STDOUT_FILENO or STDERR_FILENO. With no file for it, it does nothing.
status rank_files_append(int rank, int stream, const char *data, size_t bytes);

// Whether the stream goes only to the files, and not to mpirun's own output too.
bool rank_files_take_all(int stream);
