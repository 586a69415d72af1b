// --output-filename: files for each rank's output, laid out as Open MPI does.
#pragma once

#include "base/status.h"

// `name` is the option's value, or NULL for no files.
status rank_files_create(const char *name, int rank_count);

// `stream` is "stdout" or "stderr". With no files it does nothing.
status rank_files_append(int rank, const char *stream, const char *data, size_t bytes);

// Whether the output goes nowhere else.
bool rank_files_take_all(void);
