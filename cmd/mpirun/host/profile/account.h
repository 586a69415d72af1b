// What the files of a daemon's profiling share: one MPI program's profile buffer, and what is made of it.
// A rank that crashed may have scribbled on its profile buffer, so no index or string in it is trusted.
#pragma once

#include "base/list.h"
#include "mpirun/host/profile/backlog.h"

#include <jansson.h>

// The name of a call site in reports. Equal names are shared by all ranks of the host, and never freed.
struct site_name {
    uint64_t key;        // the same on every host
    json_t *parts;       // the call, the place and the function
    char *event_start;   // the JSON that starts each of the site's trace events
    bool is_in_the_page; // a fragment has carried this name
};

struct account {
    struct list link; // among those that have ended, and whose traces are still being sent
    struct profile_buffer *profile;
    int rank;
    uint32_t job_id;
    int64_t gone_at;          // when the program ended, or 0
    struct site_name **names; // by site, each NULL until it is needed

    // Of the trace
    struct trace_backlog backlog;
    int64_t *trace_bytes; // sent so far for all programs of this rank
    int64_t untraced_calls;
    uint32_t named_threads;
    uint32_t track_thread; // of the latest event
    char track[48];        // the ids of that thread and its process, as JSON
    struct trace_slice past_limit;
};

// ---- names.c

struct site_name *site_name_of(struct account *account, uint32_t site);

// Gives the stack's key. The first time for a key, it also returns each frame's function and place.
json_t *stack_name_of(const struct backtrace *trace, uint64_t *key);

// ---- tally.c

// Sends the rank's fragment of the page. `unfinished` lists the sites of the calls that it never left.
void tally_send(struct account *account, json_t *unfinished);

// ---- trace.c

// Makes room in the ring of a rank that is running.
void trace_keep_up(struct account *account);

// For a rank that has ended: sends the next fragment. False once all is sent.
bool trace_send_more(struct account *account);
