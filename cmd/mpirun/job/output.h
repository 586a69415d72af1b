// mpirun's standard output and error. Writing never blocks, and a slow reader makes the ranks wait.
#pragma once

#include "mpirun/plan/plan.h"
#include "mpirun/protocol/packet.h"

// Writes finish later, so their outcome goes to the part that ends the job.
struct output_owner {
    PRINTF_LIKE(2) void (*failed)(int exit_status, const char *format, ...);
    void (*flushed)(void); // after output_flush, once all is written
};

void output_init(const struct launch_plan *job_plan, const struct output_owner *job_owner);

// False if the packet is malformed.
bool output_write(const struct tree_packet *output);

// mpirun's own words go to standard error, in order with the ranks'. output_say adds "dunlin: " and a
// newline.
void output_print(const char *lines);
PRINTF_LIKE(1) void output_say(const char *format, ...);

// The rows of mpirun's terminal in the high half and its columns in the low half, or 0.
int32_t output_terminal_size(void);

void output_flush(void);
