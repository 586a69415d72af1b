// The files of /proc and /sys that hold one short line.
#pragma once

#include "base/compiler.h"

struct kernel_line {
    char text[128];
};

// The first line, cut to fit and without its newline. Empty if the file cannot be read.
PRINTF_LIKE(1) struct kernel_line kernel_file_read(const char *path_format, ...);

// `device` is a folder in /sys. -1 if its node is not known.
int kernel_numa_node(const char *device);
