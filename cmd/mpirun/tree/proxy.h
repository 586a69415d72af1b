// mpirun as it runs on another host: a node of the tree, which connects back to the one that started it.
#pragma once

#include "mpirun/words.h"

// The option and the version after it never change, so that any two versions can report their mismatch.
#define PROXY_OPTION "--dunlin-relay"

// What a proxy needs on its command line. With `by_task`, it adds its number among srun's tasks to `host`.
// It reads the launch token from its standard input, or from the file that one more argument names.
void proxy_add_arguments(struct strings *command, int host, bool by_task);
const char *proxy_token_text(void);

// `arguments` follow PROXY_OPTION.
_Noreturn void proxy_run(int count, char **arguments);

// The steps of proxy_run, for proxies that a rank starts. The last needs loop_hold_signals.
void proxy_check_version(int count, char *const *arguments);
void proxy_read_token(const char *file);
_Noreturn void proxy_serve(int host, const char *parent_address, bool adopting);
