// The command that runs a program on other hosts: the batch system's own, or the remote shell.
#pragma once

#include "mpirun/tree/orders.h"
#include "mpirun/words.h"

struct starter {
    enum scheduler scheduler; // none for the remote shell
    const char *name, *options;
    const char *folders; // shell words for where it is, if PATH lacks it
    enum { BY_NAME, BY_NODEFILE_NAME, BY_NODEFILE_LINE, ALL_AT_ONCE } hosts;
    bool has_no_shell, passes_no_input;
};

// The remote shell serves if the user has named one, or the batch system's command is not installed.
const struct starter *starter_choose(const struct setup *setup);

// Adds the words that come before the program's, for the `count` hosts from `first`.
status starter_begin_command(const struct starter *starter, const struct setup *setup, int first, int count,
                             struct strings *command);

// Adds a word so that it reaches the program as it is.
void starter_add_word(const struct starter *starter, struct strings *command, const char *word);

struct strings starter_environment(const struct starter *starter);
