// Slurm's KillWait: the time that a site gives programs between SIGTERM and SIGKILL, for saving their work.
#pragma once

#include <stdbool.h>

// 0 unless this is a Slurm job, and it either got SIGTERM or is being ended by Slurm. It asks the controller.
int slurm_kill_wait(bool got_sigterm);
