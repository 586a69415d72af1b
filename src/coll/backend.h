// What runs a collective: a schedule of messages, the shared segment of a host, or UCC. The rows of the table
// in select.c each name a backend and one of its algorithms.
#pragma once

#include "coll/collective.h"

struct coll_state;
struct rule;

struct backend {
    const char *name;
    // Whether the backend can run a call that fits the row. All ranks must answer alike, and may communicate
    // to do so. NULL stands for yes.
    bool (*supports)(const struct collective *call, const struct rule *rule);
    // Runs a blocking call to its end, or makes the request of a nonblocking or persistent one.
    status (*start)(const struct collective *call, const struct rule *rule, struct request **request);
    // The call with this number has failed. True if the backend has a request that will return the failure.
    // Obeys the rules of a source's `poll`.
    bool (*abort)(struct coll_state *state, uint64_t sequence, status failure);
};

INTERNAL const struct backend sched_backend, shm_backend, offload_backend;
