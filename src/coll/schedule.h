// One rank's part in a collective, as a list of steps. A schedule names no address and no datatype: it
// counts packed bytes from the start of a few regions, so it serves any call of the same shape.
#pragma once

#include "coll/algorithms/hosts.h"
#include "coll/collective.h"

// The blocks of a v or w form are regions of their own, from REGION_BLOCKS on.
enum { REGION_SEND, REGION_RECEIVE, REGION_SCRATCH, REGION_BLOCKS };

struct piece {
    int region;
    int64_t offset, bytes;
};

static inline struct piece piece_part(struct piece piece, int64_t offset, int64_t bytes)
{
    return (struct piece){piece.region, piece.offset + offset, bytes};
}

// Steps run in order. Sends and receives only start; those between two ranks match in the order of their
// starts. A schedule ends when all have finished.
enum action {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_WAIT,
    STEP_COPY,
    STEP_REDUCE,
    // These work at a cursor in a bundle (see bundle.h), on `count` blocks.
    STEP_SEEK,   // to the start of the bundle `to`
    STEP_PACK,   // the block `to`, and those that follow it
    STEP_APPEND, // the blocks of the bundle `from`
    // Into the block `to` and those that follow it, from `rank` and those that follow it. If the room is for
    // a long block, the next step receives that, and is left out if the bundle had a short one.
    STEP_UNPACK,
};

// How much a receive may differ from what was planned.
enum receipt {
    RECEIPT_EXACT,  // not at all
    RECEIPT_DIRECT, // it is one block, straight from its origin, and may be shorter than its room
    // It brings the root's idea of the size. It is the first step, a wait is the second, and both are the
    // same for every size, so a rank that expected more can go on with the schedule for the true size.
    RECEIPT_LEADING,
    // It is judged when it is unpacked. A send that is marked so takes `count` blocks from block `first` on.
    RECEIPT_BUNDLE,
};
enum { LEADING_STEPS = 2 };

struct step {
    uint8_t action, receipt;
    bool own_side; // the rank is in an intercommunicator's local group
    union {
        int rank;
        int mark;    // waits for the first `mark` sends and receives
        int repeats; // of a copy
    };
    struct piece to, from;
    union {
        struct piece right; // to = from op right; `to` may be either of them
        struct {
            int64_t to_stride, from_stride;
        };
        struct {
            int first, count;
        };
    };
};

// All that a schedule depends on, besides the communicator and any uneven blocks.
struct call_shape {
    enum collective_kind kind;
    int root;
    bool in_place;
    bool keeps_rank_order; // the operation is the program's, and may not commute
    bool has_gaps;         // MPI_Allgatherv's blocks do not follow one another from the start of their buffer
    bool copies_input;     // the call returns before it is complete: see plan_copy_short_inputs
    bool is_afresh;        // see schedule_afresh
    int lanes;             // see schedule_among_hosts; otherwise 0
    int64_t bytes;         // as in struct collective
    int64_t unit;          // a reduction is cut only at multiples of this
    int64_t sent, room;    // the size of a block on each side
};

struct schedule {
    struct list link; // first, so that a leak checker sees the cache hold it
    struct call_shape shape;
    int references;
    int step_count, block_count;
    struct step *steps;
    struct buffer *blocks; // holds their layouts
    int64_t scratch_bytes;
};

const struct hosts *hosts_of(struct comm *comm);

void schedule_release(struct schedule *schedule);

// The caller gets a reference. A communicator keeps the schedules that it used last.
struct schedule *schedule_for_call(const struct collective *call);

// The same, for a call that is like that of `schedule` but for its size.
struct schedule *schedule_for_size(struct comm *comm, const struct schedule *schedule, int64_t bytes);

// The same, for the head of one of `lanes` lanes, in an allreduce whose work within hosts is done elsewhere.
struct schedule *schedule_among_hosts(const struct collective *call, int lanes);

// The same, with every block in a message of its own. Where several blocks share a message, all ranks must
// believe in the same sizes; an allgather or alltoall in which they turn out not to starts afresh with this.
struct schedule *schedule_afresh(struct comm *comm, const struct schedule *schedule);
