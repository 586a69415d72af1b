// mpirun as it runs on another host: a node of the tree, which connects back to the one that started it.
#pragma once

#include "base/net/switchboard.h"
#include "mpirun/words.h"

// It and the version that follows it stay the same in every version.
#define RELAY_OPTION "--dunlin-relay"

// A relay goes by its host's number.
#define PARENT_IDENTITY UINT32_MAX

// What a relay needs on its command line, and on its standard input.
void relay_add_arguments(struct words *command, int host, const struct contact *parent);
void relay_write_secret(int descriptor);

// `arguments` follow RELAY_OPTION.
_Noreturn void relay_run(int count, char **arguments);
