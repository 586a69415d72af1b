// The slices of a trace that have yet to be written, oldest first: those in a temporary file, and then those
// in the profile buffer's ring. Setting a slice aside costs a small part of what writing it does, so a job
// whose ranks fill every core hardly notices.
#pragma once

#include "boot/profile_buffer.h"

// Few enough for their text to stay in the cache.
enum { SLICES_AT_ONCE = 256 };

struct trace_backlog {
    int file; // which has no name; -1 until it is needed
    bool has_failed;
    int64_t stored, taken;      // slices
    struct trace_slice surplus; // a gap, for those that came when the file was at its limit
};

// Empties the ring if it is filling up. The file gets about `limit` slices at most. False, then and from
// then on, if there is no room for a file: the caller must take the slices as they come.
bool backlog_set_aside(struct trace_backlog *backlog, struct profile_buffer *profile, int64_t limit);

// Returns how many it gave, which is 0 only if none is left.
size_t backlog_take(struct trace_backlog *backlog, struct profile_buffer *profile,
                    struct trace_slice slices[SLICES_AT_ONCE]);

void backlog_close(struct trace_backlog *backlog);
