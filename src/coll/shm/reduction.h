// A reduction whose elements are packed in a row. The selector sees to it that pieces, halves and traded
// buffers end between elements.
#pragma once

#include "coll/combine.h"
#include "coll/sched/execution.h"
#include "coll/shm/segment.h"

struct reduction {
    reduce_kernel *kernel; // NULL for a program's own operation
    struct op *op;
    struct datatype *type; // of an element
    const char *in;
    char *out; // may be `in`
};

// out = left op right. `out` may be either input, and a program's own operation is quickest if it is `right`.
static inline status reduction_apply(const struct reduction *reduction, void *out, const void *left,
                                     const void *right, int64_t bytes)
{
    if (bytes == 0)
        return OK;
    if (!reduction->kernel)
        return combine(reduction->op, reduction->type, &(struct buffer){out, bytes, NULL},
                       &(struct buffer){(char *)left, bytes, NULL},
                       &(struct buffer){(char *)right, bytes, NULL});
    reduction->kernel(out, left, right, (uint32_t)bytes / (uint32_t)reduction->type->size);
    return OK;
}

// Where part `index` starts when `bytes` are cut into `count` parts, between cache lines and so between
// elements.
static inline int64_t part_start(int64_t bytes, int index, int count)
{
    return smaller(round_up(bytes * index / count, CACHE_LINE), bytes);
}

static inline const struct host_tree *tree_for(const struct coll_segment *segment,
                                               const struct collective *call)
{
    return keeps_rank_order(call) ? segment->tree_in_rank_order : segment->tree;
}

// For the head of one of `lanes` lanes: reduces `data` in place with that lane's heads on the other hosts.
static inline status reduce_among_hosts(const struct collective *call, int lanes, void *data, int64_t bytes)
{
    return sched_allreduce(call, lanes, data, bytes, call->op ? reduction_type(call) : NULL, call->op);
}

// `sum` has `bytes` of the result from `offset` on. Copies this rank's part of them to its receive buffer.
static inline void keep_result(const struct collective *call, const struct reduction *reduction,
                               const char *sum, int64_t offset, int64_t bytes)
{
    const struct side *send = &call->send;
    int rank = kind_scatters_result(call->kind) ? call->comm->rank : 0;
    int64_t first = (send->blocks ? numbers_get(send->blocks->displacements, rank) : rank * send->count) *
                    send->type->size;
    int64_t start = larger(first, offset), end = smaller(first + side_bytes(&call->receive), offset + bytes);
    if (start < end)
        long_copy(reduction->out + (start - first), sum + (start - offset), (size_t)(end - start));
}
