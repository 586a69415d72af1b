// A process with no launcher's variables is a singleton, unless a rank's script has cleared its environment.
// So it first lets the nearest daemon among its ancestors decide: see cmd/mpirun/host/strays.h.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define DAEMON_NAME "dunlin-daemon" // as ps shows it

// Returns if the process may run alone. Otherwise the daemon kills it, and says why.
void ancestors_ask(void);

// The name of the socket on which a daemon listens for ancestors_ask. The caller frees it.
char *ancestors_socket_name(pid_t daemon);

// The nearest ancestor that is not a wrapper of this rank alone: the process of whichever launcher started
// the host's ranks.
pid_t ancestors_find_launcher(void);
bool ancestors_include(pid_t process);

// 0 if it is not known.
pid_t ancestors_parent_of(pid_t process);
