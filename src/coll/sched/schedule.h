// One rank's part in a collective, as a list of steps. A schedule names no address and no datatype: it
// counts packed bytes from the start of a few regions, so it serves any call of the same shape.
#pragma once

#include "coll/by_host.h"
#include "coll/collective.h"
#include "coll/sched/hosts.h"

// The blocks of a v or w form are regions of their own, from REGION_BLOCKS on.
enum { REGION_SEND, REGION_RECEIVE, REGION_SCRATCH, REGION_BLOCKS };

struct span {
    int region;
    int64_t offset, bytes;
};

static inline struct span span_part(struct span span, int64_t offset, int64_t bytes)
{
    return (struct span){span.region, span.offset + offset, bytes};
}

// Steps run in order. Sends and receives only start; those between two ranks match in the order of their
// starts. A schedule ends when all have finished.
enum action {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_WAIT,
    STEP_COPY,
    STEP_REDUCE,
    STEP_SORT, // `repeats` vectors in scratch, of which `to` is the first: see operand_order.h
    // The next four work on `count` blocks at a cursor in a bundle: see bundle.h.
    STEP_SEEK,   // to the start of the bundle `to`
    STEP_PACK,   // the block `to`, and those that follow it
    STEP_APPEND, // the blocks of the bundle `from`
    // Unpacks into the block `to` and those after it, which come from `rank` and the ranks after it. If `to`
    // has room for a long block, the next step receives that, and is skipped if the bundle had a short one.
    STEP_UNPACK,
};

// How much a receive may differ from what was planned.
enum size_rule {
    SIZE_RULE_EXACT,  // not at all
    SIZE_RULE_DIRECT, // it is one block, straight from its origin, and may be shorter than its room
    // A broadcast's first message, which gives the root's size. This step and the wait after it are the same
    // for every size, so a rank with spare room can go on with the schedule for the true size.
    SIZE_RULE_LEADING,
    // The sizes are checked on unpacking. A send with this rule takes `count` blocks from block `first` on.
    SIZE_RULE_BUNDLE,
};
enum { LEADING_STEPS = 2 };

struct step {
    uint8_t action, size_rule;
    bool own_side; // the rank is in an intercommunicator's local group
    union {
        int rank;
        int awaited; // by a wait: the first so many sends and receives
        int repeats; // of a copy
    };
    struct span to, from;
    union {
        struct span right; // to = from op right; `to` may be either of them
        struct {
            int64_t to_stride, from_stride;
        };
        struct {
            int first, count;
        };
    };
};

struct plan;
typedef void algorithm(struct plan *plan);

// The ranks `first + i`, for each bit i of the mask. Without any bit, all ranks.
enum { SENDERS_MAX = 64 };
struct senders {
    int first;
    uint64_t mask;
};

// All that a schedule depends on, besides the communicator and any uneven blocks.
struct call_shape {
    algorithm *algorithm;
    enum collective_kind kind;
    int root;
    bool in_place;
    bool keeps_rank_order; // the operation is the program's, and may not commute
    bool has_gaps;         // MPI_Allgatherv's blocks do not follow one another from the start of their buffer
    bool copies_input;     // the call returns before it is complete: see plan_copy_short_inputs
    int lanes;             // see sched_allreduce; otherwise 0
    struct senders senders; // see sched_pass_blocks
    int64_t bytes;          // as in struct collective
    int64_t unit;           // a reduction is cut only at multiples of this
    int64_t sent, room;     // the size of a block on each side
};

struct schedule {
    struct list link; // first, so that a leak checker finds cached schedules reachable
    struct call_shape shape;
    int references;
    int step_count, block_count;
    struct step *steps;
    struct buffer *blocks; // of a v or w form; their layouts are retained
    int64_t scratch_bytes;
};

void schedule_release(struct schedule *schedule);

// The caller gets a reference. A communicator keeps the schedules that it used last.
struct schedule *schedule_for_call(const struct collective *call, algorithm *plan, struct senders senders);
struct schedule *schedule_for_shape(struct comm *comm, const struct call_shape *shape);
