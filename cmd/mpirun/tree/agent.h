// The command that runs a program on other hosts: the batch system's own, or the remote shell.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/words.h"

struct agent {
    enum scheduler scheduler; // none for the remote shell
    const char *name, *options;
    const char *folders; // shell words for where it is, if PATH lacks it
    enum { BY_NAME, BY_NODEFILE_NAME, BY_NODEFILE_LINE, ALL_AT_ONCE } hosts;
    bool has_no_shell, passes_no_input;
};

// Chooses the batch system's command, unless the user has named a remote shell or the command is not
// installed.
const struct agent *agent_choose(const struct setup *setup);

// Adds the words that come before the program's, for the `count` hosts from `first`.
status agent_begin_command(const struct agent *agent, const struct setup *setup, int first, int count,
                           struct strings *command);

// Adds the words of the setting launch_agent. Where the other host has a shell, that expands them.
status agent_add_launch_agent(const struct agent *agent, struct strings *command);

// Adds a word so that it reaches the program as it is.
void agent_add_word(const struct agent *agent, struct strings *command, const char *word);

struct strings agent_environment(const struct agent *agent);
