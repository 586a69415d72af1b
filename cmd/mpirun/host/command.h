// Some commands clear the environment for the program that they run, and with it what makes that a rank.
#pragma once

#include "base/text.h"

// Returns the command to run. For `env -i`, Apptainer and Singularity, it or `environment` gains what passes
// the job's variables on.
struct strings command_keeping_variables(char *const *argv, struct strings *environment);
