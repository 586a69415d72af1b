// The mpirun of a spawned job. Its standard input is a socket to the mpirun of the parent job, which gives it
// its command line, hears how the job fares, and ends it by hanging up.
#pragma once

#include "mpirun/plan/plan.h"

#define SPAWNED_OPTION "--dunlin-spawned"

status spawned_read_plan(struct launch_plan *plan);

// Empty unless the job was spawned.
char *spawned_parent_port(void);

// These do nothing in a job that was not spawned.
void spawned_report_start(uint32_t job_id);
bool spawned_report_failure(int exit_status, const char *cause); // true if the parent will print the cause
