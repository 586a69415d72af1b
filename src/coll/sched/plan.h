// What an algorithm is given, and the functions with which it writes a schedule. Nothing here touches a
// communicator or a buffer, so the simulator can play any rank of any job.
#pragma once

#include "coll/sched/hosts.h"
#include "coll/sched/schedule.h"

struct plan {
    struct call_shape shape;
    struct hosts hosts; // of this rank's own group
    int rank;
    int remote_size; // 0 in an intracommunicator
    const struct neighbours *neighbours;
    // The region of each side's first block if its blocks are uneven, or 0. Only the blocks' sizes are read.
    int send_region, receive_region;
    const struct buffer *blocks;

    bool on_own_side; // set while an intercommunicator's algorithm works within the local group
    struct step *steps;
    int step_count, step_capacity;
    int started, awaited; // sends and receives
    int64_t scratch_bytes;
};

// The size of the remote group, or of an intracommunicator.
static inline int plan_peers(const struct plan *plan)
{
    return plan->remote_size ? plan->remote_size : plan->hosts.size;
}

static inline bool plan_is_root(const struct plan *plan)
{
    return plan->shape.root == (plan->remote_size ? MPI_ROOT : plan->rank);
}

static inline bool plan_is_self(const struct plan *plan, int peer)
{
    return !plan->remote_size && peer == plan->rank;
}

struct span send_block(const struct plan *plan, int index);
struct span receive_block(const struct plan *plan, int index);

// The first `shape.bytes` of a region.
static inline struct span whole(const struct plan *plan, int region)
{
    return (struct span){region, 0, plan->shape.bytes};
}

// The vector to be reduced. In place it is the receive region, so that plan_copy can skip the copy.
static inline struct span input_of(const struct plan *plan)
{
    return whole(plan, plan->shape.in_place ? REGION_RECEIVE : REGION_SEND);
}

struct span plan_scratch(struct plan *plan, int64_t bytes);

struct step *plan_step(struct plan *plan, enum action action);

// These return how many sends and receives have started so far, for plan_wait_for.
int plan_send(struct plan *plan, struct span from, int rank);
int plan_receive(struct plan *plan, struct span to, int rank);
int plan_receive_as(struct plan *plan, struct span to, int rank, enum size_rule size_rule);

void plan_wait_for(struct plan *plan, int transfers);

// Waits for all but the last `count` sends and receives.
static inline void plan_limit(struct plan *plan, int count)
{
    plan_wait_for(plan, plan->started - count);
}

static inline void plan_wait(struct plan *plan)
{
    plan_limit(plan, 0);
}

// How many sends and receives a rank keeps going when it has one for every peer.
enum { TRANSFERS_AT_ONCE = 32 };

// Copies as many bytes as both spans hold. Copying a span to itself adds no step.
void plan_copy(struct plan *plan, struct span to, struct span from);
void plan_copy_strided(struct plan *plan, struct span to, int64_t to_stride, struct span from,
                       int64_t from_stride, int repeats);

// These copy the block that a rank of a gather or a scatter sends itself, unless it has none or is in place.
void plan_gather_own_block(struct plan *plan);
void plan_scatter_own_block(struct plan *plan);

void plan_reduce(struct plan *plan, struct span out, struct span left, struct span right);

// Reduces the operands in their order, bracketed alike on every rank. This rank's, `operands[own]`, is only
// read and may be `out`; the others are overwritten.
void plan_combine(struct plan *plan, struct span out, const struct span *operands, int count, int own);

// Rewrites a finished plan so that its first steps copy short inputs to scratch, and the others read the
// copy. Open MPI and MPICH have copied or sent such inputs when a nonblocking call returns, and programs that
// let them change or go out of scope rely on it.
void plan_copy_short_inputs(struct plan *plan);

// Part `index` of a span that is cut every `length` bytes. Even an empty span has one part.
static inline struct span segment_of(struct span span, int64_t length, int64_t index)
{
    return span_part(span, index * length, smaller(length, span.bytes - index * length));
}

static inline int64_t segment_count(struct span span, int64_t length)
{
    return span.bytes <= length ? 1 : (span.bytes + length - 1) / length;
}

// The segment length for a pipeline that carries `bytes` from rank to rank.
int64_t pipeline_segment(const struct plan *plan, int64_t bytes);

static inline int modulo(int value, int count)
{
    return (value % count + count) % count;
}

// Runs the shape's algorithm. The result has one reference.
struct schedule *schedule_build(struct plan *plan);
