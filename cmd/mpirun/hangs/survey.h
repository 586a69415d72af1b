// The queries that mpirun sends to every daemon, and their replies. Replies merge in any order and grouping.
#pragma once

#include "mpirun/codec.h"
#include "mpirun/hangs/verdict.h"

struct rank_list {
    int32_t count, *ranks;
};

void rank_list_add(struct rank_list *list, int32_t rank);

struct query {
    enum { QUERY_CENSUS, QUERY_ACTIVITIES, QUERY_STANDSTILL } kind;
    int32_t mark;               // see history_needs_mark
    int32_t wants_exits;        // see history_needs_exits
    struct rank_list exits;     // from the last reply; the census counts the packets that were sent to these
    enum standstill standstill; // for the ranks' flow control; the reply is empty
};

// What one thread of a rank is doing.
struct activity {
    int rank, pid;
    char *host;
    char *call;        // its name, and what it waits for
    char *source;      // may be empty
    char *near_misses; // lines, each to follow "rank N "
};

// A zeroed reply is empty.
struct reply {
    struct census census;
    struct rank_list exits;
    int32_t activity_count;
    struct activity *activities;
};

codec_function code_query, code_reply;

// Copies the activity's strings.
void reply_add_activity(struct reply *reply, const struct activity *activity);

// Adds a packed reply, unless it is malformed.
void reply_merge(struct reply *sum, const char *data, size_t bytes);

void reply_free(struct reply *reply);
