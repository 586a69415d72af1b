// The slices of a trace that have yet to be written, oldest first: those in a temporary file, and then those
// in the profile buffer's ring. Setting a slice aside costs a small part of what writing it does, so a job
// whose ranks fill every core hardly notices.
#pragma once

#include "boot/profile_buffer.h"

// A batch is small enough for its JSON to stay in the cache.
enum { SLICES_AT_ONCE = 256 };

struct trace_backlog {
    int file; // unlinked; -1 until it is needed
    bool has_failed;
    int64_t stored, taken;      // slices
    struct trace_slice surplus; // one gap for all slices that came after the file was full
};

// Moves the ring's slices to the file if the ring is filling up. The file gets about `limit` slices at most.
// False once the file cannot be written: the caller must then take the slices as they come.
bool backlog_set_aside(struct trace_backlog *backlog, struct profile_buffer *profile, int64_t limit);

// Returns the number of slices taken, which is 0 only if none is left.
size_t backlog_take(struct trace_backlog *backlog, struct profile_buffer *profile,
                    struct trace_slice slices[SLICES_AT_ONCE]);

void backlog_close(struct trace_backlog *backlog);
