// How a job ends: which failure is reported, with what exit status, and when mpirun may leave.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Also starts job/output.h, whose failures end the job.
void ending_init(const struct setup *job_setup, const struct launch_plan *plan);
bool ending_has_begun(void);

// The job is over when all awaited hosts and spawned jobs are. Call ending_check when a spawned job ends.
void ending_await_host(int host);
void ending_check(void);

// Both end the job. Only the first cause is printed, and gives the exit status.
PRINTF_LIKE(2) void ending_fail(int exit_status, const char *format, ...);
void ending_interrupt(int signal_number);

// Ends the job for a cause that has been printed already.
void ending_begin(int exit_status);

// Sets the job's exit status, unless it has one, without ending the job.
void ending_keep_status(int exit_status);

// mpirun no longer waits for a reader of its output that does not read.
void ending_hurry(void);

// Takes the packets that report the ends and failures of ranks and hosts. False for any other.
bool ending_take(const struct tree_packet *packet);

// A rank has found a mistake in the program. The job goes on, and its status is 1 unless it fails otherwise.
void ending_note_error(void);
