// Starting relays on other hosts, and waiting for them to connect back.
#pragma once

#include "mpirun/tree/tree.h"

// How many relays one node may start.
int remote_fanout(const struct setup *setup);

// Each branch gets its connection, or is lost.
void remote_launch(const struct setup *setup, struct branch *branches, int count);

// The command that starts them, such as "ssh".
const char *remote_command_name(void);
