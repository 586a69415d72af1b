// Some commands clear the environment for the program that they run, and with it what makes that a rank.
#pragma once

#include "base/text.h"

// Returns the command to run. For `env -i`, Apptainer, Singularity, Docker and Podman, it or `environment`
// gains what passes the job's variables on.
struct strings command_keeping_variables(char *const *argv, struct strings *environment);

// Docker's client has an engine run the program, where nothing can be seen of it. If `argv` is such a
// command, and an MPI program could not join the job from there, this gives the options that it lacks;
// otherwise NULL.
const char *command_missing_docker_options(char *const *argv);
