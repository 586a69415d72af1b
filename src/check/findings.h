// Where the program made a call, and how a mistake in it is reported.
#pragma once

#include "base/compiler.h"

// A call, in a form that can be sent to other ranks.
struct caller {
    uint64_t key;   // equal for calls from one line, on all ranks
    int rank;       // in MPI_COMM_WORLD
    char text[164]; // "MPI_Send at halo.c:41"
};

// One MPI function, called from one place. Call sites are never freed.
struct call_site {
    struct caller caller;
    bool is_scripted;
    bool may_buffer; // a hold here was ended once, so there are no more: see buffering.h
    uint64_t calls;
    int64_t longest; // of its buffers
};

// For the call that this thread is in. At a site's first calls, `*caller` also names the callers of its
// function.
struct call_site *call_site_now(const struct caller **caller);

enum { FIRST_CALLS = 64 };

// An error makes the job's exit status nonzero.
enum severity { NOTE, ERROR };

// The job prints a mistake once for each format and pair of lines. `second` may be NULL.
PRINTF_LIKE(4)
void report_mistake(enum severity severity, const struct caller *first, const struct caller *second,
                    const char *format, ...);
