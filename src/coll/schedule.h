// One rank's part in a collective, as a list of steps. A schedule names no address and no datatype: it
// counts packed bytes from the start of a few regions, so it serves any call of the same shape.
#pragma once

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
enum action { STEP_SEND, STEP_RECEIVE, STEP_WAIT, STEP_COPY, STEP_REDUCE };

// How much a receive may differ from what was planned.
enum receipt {
    RECEIPT_EXACT,  // not at all
    RECEIPT_DIRECT, // it is one block, straight from its origin, and may be shorter than its room
    // It brings the root's idea of the size. It is the first step, a wait is the second, and both are the
    // same for every size, so a rank that expected more can go on with the schedule for the true size.
    RECEIPT_LEADING,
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
    };
};

// All that a schedule depends on, besides the communicator and any uneven blocks.
struct call_shape {
    enum collective_kind kind;
    int root;
    bool in_place;
    bool keeps_rank_order; // the operation is the program's, and may not commute
    bool has_gaps;         // MPI_Allgatherv's blocks do not follow one another from the start of their buffer
    int64_t bytes;         // as in struct collective
    int64_t unit;          // a reduction is cut only at multiples of this
    int64_t sent, room;    // the size of a block on each side
};

struct schedule {
    struct call_shape shape;
    struct list link;
    int references;
    int step_count, block_count;
    struct step *steps;
    struct buffer *blocks; // holds their layouts
    int64_t scratch_bytes;
};

void schedule_release(struct schedule *schedule);

// The caller gets a reference. A communicator keeps the schedules that it used last.
struct schedule *schedule_for_call(const struct collective *call);

// The same, for a call that is like that of `schedule` but for its size.
struct schedule *schedule_for_size(struct comm *comm, const struct schedule *schedule, int64_t bytes);

// False if ranks that believe in these two sizes would not exchange the same messages.
bool sizes_share_algorithm(struct comm *comm, enum collective_kind kind, int64_t one, int64_t other);
