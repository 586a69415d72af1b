// The one table that says how a collective runs. It looks only at what is equal on all ranks of a correct
// call, and its answer is final.
#pragma once

#include "coll/backend.h"
#include "coll/check/signature.h"
#include "coll/sched/algorithms.h"
#include "coll/shm/algorithms.h"
#include "coll/state.h"

enum rule_flag {
    STAGED = 1,       // a blocking call's device buffers take part through copies on the host
    SYNCHRONISES = 2, // no rank can leave before all have come, so the segment may be set up first
};

struct rule {
    unsigned needs, flags; // the traits of select.c, and those above
    const struct backend *backend;
    const char *name;
    union {
        algorithm *plan;
        shm_move *move;
        shm_reduction *reduce;
    };
    // Upper limits, where 0 is none. `total` counts the bytes of a reduction's vector, or of a block from
    // every rank. `block` is one rank's share of that, `others` the rest, and `sum` all ranks' vectors.
    int ranks, per_host;
    int64_t block, total, sum, others;
    int64_t least; // of `total`
};

// True if the order of the operands may change the bits of the result.
bool reduction_rounds(const struct collective *call);

// The key for caching a selection: all that it depends on besides the communicator, kind and size. Never 0.
static inline uint64_t selection_key(const struct collective *call)
{
    const struct datatype *element = call->op ? call->send.type->element : NULL;
    uint64_t elements = keeps_rank_order(call) ? (uint64_t)smaller(call->send.type->size, INT32_MAX)
                        : element              ? (uint64_t)element->object.id + 1
                                               : 0;
    return (elements + 1) << 32 | call->signature.words[1] % (1U << SIGNATURE_CHILDREN_SHIFT);
}

const struct rule *select_anew(struct selection *last, const struct collective *call);

static inline const struct rule *select_rule(struct selection *last, uint64_t key,
                                             const struct collective *call)
{
    return likely(last->key == key && last->bytes == call->bytes) ? last->rule : select_anew(last, call);
}

// The schedule that a nonblocking call gets.
algorithm *select_schedule(const struct plan *plan);
