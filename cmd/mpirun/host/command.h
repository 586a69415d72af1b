// Some commands clear the environment of the program that they run, and with it the variables that make the
// program a rank.
#pragma once

#include "base/text.h"

// Returns the command to run. For `env -i`, Apptainer, Singularity, Docker and Podman, it adds the options or
// the variables in `environment` that pass the job's variables on.
struct strings command_keeping_variables(char *const *argv, struct strings *environment);

// Docker's engine runs the program outside the rank's process tree, where the daemon cannot inspect it. If
// `argv` is a Docker command from whose container an MPI program could not join the job, this returns the
// options that it lacks; otherwise NULL.
const char *command_missing_docker_options(char *const *argv);
