// Looks through /proc at the processes that a rank has started.
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

// The first of `root` and its descendants that passes the test, parents before children; 0 if none does.
pid_t descendants_find(pid_t root, bool (*test)(pid_t process));

// Whether it has loaded an MPI library, or was linked with a static one.
bool process_has_mpi(pid_t process);

// The content of /proc/PID/NAME with a zero byte after it, which the caller frees; NULL if it is unreadable.
char *process_read(pid_t process, const char *name, size_t *bytes);

// The path of its program, which the caller frees; empty if that is hidden from us.
char *process_program(pid_t process);
