// All that a communicator keeps for its collectives.
#pragma once

#include "coll/collective.h"
#include "coll/scratch.h"

// Nonblocking collectives are numbered apart from the others, as in other MPIs: programs rely on being free
// to order them differently among the blocking ones. A call's sequence is 2 * number + series, where its
// number in its series counts from 0.
enum { SERIES = 2, HISTORY_LENGTH = 16 };

struct series {
    uint64_t calls;
    uint64_t audit_until; // until this many calls, the history holds one that used messages
    struct past_call {
        struct signature signature;
        status failure;
    } history[HISTORY_LENGTH];
    // The selector's last answer for each kind.
    struct selection {
        uint64_t key;
        int64_t bytes;
        const struct rule *rule;
    } selections[COLL_KINDS];
};

struct coll_state {
    struct comm_part part;
    struct comm *comm;
    const struct collective *blocking; // the call in progress, or NULL
    // The abort word: the error with which that call must give up. Every wait in the call watches it. The
    // call clears it as it returns, unless the communicator has failed.
    status abort;

    struct notice *notices; // check/: those that came before their calls began
    struct map flooded;     // the abort notices that this rank has passed on
    struct task watchdog;
    bool is_impatient, has_warned;

    struct coll_segment *segment; // shm/
    bool segment_was_refused;

    struct team *team; // offload/

    struct list executions; // sched/: those that are active or persistent, oldest first
    struct list schedules;  // the cache, most recently used first
    int schedule_count;
    struct list spare_transfers;

    struct scratch_pool scratch;
    struct series series[SERIES];
};

COLD struct coll_state *coll_state_new(struct comm *comm);

static inline struct coll_state *coll_state_of(struct comm *comm)
{
    return likely(comm->collectives) ? (struct coll_state *)comm->collectives : coll_state_new(comm);
}

// For a call that has been numbered.
static inline struct coll_state *state_of(const struct collective *call)
{
    return (struct coll_state *)call->comm->collectives;
}

// NULL unless the call is among the last few of its series.
static inline struct past_call *record_of(struct coll_state *state, uint64_t sequence)
{
    struct series *series = &state->series[sequence % SERIES];
    uint64_t age = series->calls - 1 - sequence / SERIES;
    return age < HISTORY_LENGTH ? &series->history[sequence / SERIES % HISTORY_LENGTH] : NULL;
}

// Aborts a collective on this rank: whatever waits in that call stops, and returns `failure`. False if the
// call is already over. It tells no other rank: see check_fail.
COLD bool coll_abort(struct coll_state *state, uint64_t sequence, status failure);

// Likewise for all calls, present and future, of a communicator that has failed.
COLD void coll_abort_all(struct comm *comm);

// A message's tag is its collective's sequence, so that a stray one cannot match a later call.
enum {
    TAG_SEQUENCES = 1 << 28,
    TAG_PERSISTENT = TAG_SEQUENCES,     // such a collective keeps its tag for as long as it lives
    TAG_OWN_SIDE = TAG_PERSISTENT << 1, // an intercommunicator's message, sent over its local communicator
};
