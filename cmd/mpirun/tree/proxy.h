// mpirun as it runs on another host: a node of the tree, which connects back to the one that started it.
#pragma once

#include "mpirun/tree/remote.h"

// `arguments` follow PROXY_OPTION. The launch token is in the file that the last argument names, or on
// standard input.
_Noreturn void proxy_run(int count, char **arguments);

// Two steps of proxy_run, for proxies that a rank starts. proxy_serve needs loop_hold_signals.
void proxy_check_version(int count, char *const *arguments);
_Noreturn void proxy_serve(int host, const char *parent_address, bool adopting);
