// mpirun itself: the root of the tree, which launches a plan and sees the job to its end.
#pragma once

#include "mpirun/plan/plan.h"

_Noreturn void job_run(struct launch_plan *job_plan);
