// From addresses to functions and source lines, read from the files on this host.
#pragma once

#include "engine/board.h"

#include <stdio.h>

// Where a program made its MPI call, such as "halo.c:41". The caller frees it.
char *source_of_call(const struct backtrace *trace);

// The function that made it, or an empty string.
const char *source_function_of_call(const struct backtrace *trace);

// One indented line for each frame.
void source_print_backtrace(const struct backtrace *trace, FILE *out);
