// A reduction by a predefined operation, with its elements in a row.
#pragma once

#include "coll/sched/execution.h"
#include "coll/shm/segment.h"

struct reduction {
    reduce_kernel *kernel;
    int64_t element_bytes; // a power of two
    const char *in;
    char *out; // may be `in`
};

static inline void reduction_apply(const struct reduction *reduction, void *out, const void *left,
                                   const void *right, int64_t bytes)
{
    reduction->kernel(out, left, right, bytes >> __builtin_ctzll((uint64_t)reduction->element_bytes));
}

// Where part `index` starts when `bytes` are cut into `count` parts, between cache lines and so between
// elements.
static inline int64_t part_start(int64_t bytes, int index, int count)
{
    return smaller(round_up(bytes * index / count, CACHE_LINE), bytes);
}

// For the head of one of `lanes` lanes: reduces `data` in place with that lane's heads on the other hosts.
static inline status reduce_among_hosts(const struct collective *call, int lanes, void *data, int64_t bytes)
{
    struct datatype *type = call->op ? reduction_type(call) : call->send.type;
    return sched_allreduce(call, lanes, (struct side){data, bytes / type->size, type, NULL}, call->op);
}
