// Looks through /proc at the processes that a rank has started.
#pragma once

#include "base/text.h"

#include <sys/types.h>

// The first of `root` and its descendants that passes the test, parents before children; 0 if none does.
pid_t descendants_find(pid_t root, bool (*test)(pid_t process));

// Whether the process has mapped a file whose path holds this text.
bool process_has_loaded(pid_t process, const char *library);

// Whether the process has loaded an MPI library, or was linked with a static one.
bool process_has_mpi(pid_t process);

// Whether the process runs as another user, as under sudo, and its program needs an MPI library or holds one.
bool process_has_mpi_as_other_user(pid_t process);

// Whether the main thread's stack holds a return address in a function with such a name, of an MPI library or
// of the program. The function may have returned since. The process is not stopped.
bool process_has_entered(pid_t process, const char *pattern);

// The process's command line; empty if it has ended.
struct strings process_arguments(pid_t process);

// The content of /proc/PID/NAME with a zero byte after it, which the caller frees; NULL if it is unreadable.
char *process_read(pid_t process, const char *name, size_t *bytes);

// The path of the process's program, which the caller frees; empty if that is hidden from us.
char *process_program(pid_t process);
