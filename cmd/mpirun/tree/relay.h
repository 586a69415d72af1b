// mpirun as it runs on another host: a node of the tree, which connects back to the one that started it.
#pragma once

#include "mpirun/words.h"

// It and the version that follows it stay the same in every version.
#define RELAY_OPTION "--dunlin-relay"

// What a relay needs on its command line. With `by_task`, it adds its number among srun's tasks to `host`.
// It reads the secret from its standard input, or from the file that one more argument names.
void relay_add_arguments(struct strings *command, int host, bool by_task);
const char *relay_secret_text(void);

// `arguments` follow RELAY_OPTION.
_Noreturn void relay_run(int count, char **arguments);

// The steps of relay_run, for relays that a rank starts. The last needs loop_hold_signals.
void relay_check_version(int count, char *const *arguments);
void relay_read_secret(const char *file);
_Noreturn void relay_serve(int host, const char *contact, bool adopting);
