// mpirun's standard output and error. Writing never blocks, and a slow reader makes the ranks wait.
#pragma once

#include "mpirun/plan/plan.h"
#include "mpirun/protocol/packet.h"

// Writes finish later, so a failure goes to `failed`, with the exit status that it calls for.
typedef PRINTF_LIKE(2) void output_failure_handler(int exit_status, const char *format, ...);
void output_init(const struct launch_plan *job_plan, output_failure_handler *failed);

// False if the packet is malformed.
bool output_write(const struct tree_packet *output);

// mpirun's own words go to standard error, in order with the ranks'. output_say adds "dunlin: " and a
// newline.
void output_print(const char *lines);
PRINTF_LIKE(1) void output_say(const char *format, ...);

// The rows of mpirun's terminal in the high half and its columns in the low half, or 0.
int32_t output_terminal_size(void);

// Calls `done` once all is written.
void output_flush(void (*done)(void));
