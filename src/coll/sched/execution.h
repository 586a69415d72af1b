// The schedule backend: carries a schedule out over point-to-point messages, in any of the three forms.
#pragma once

#include "coll/sched/schedule.h"
#include "coll/slice.h"
#include "coll/state.h"

// One schedule being carried out.
struct execution {
    struct request request;
    struct list link; // among the communicator's
    struct comm *comm;
    struct schedule *schedule;
    struct buffer regions[REGION_BLOCKS];
    struct op *op;
    struct datatype *type; // what the operation is applied to
    struct signature signature;
    uint64_t sequence;
    int tag;

    int next_step;
    int started;         // sends and receives
    int awaited;         // the next step needs this many of them to have finished
    struct list pending; // the unfinished ones, oldest first
    struct task task;
    int64_t cursor; // in the scratch, within a bundle
    status failure; // once set, transfers are cancelled; a persistent request fails from then on
    bool advancing;
    bool overlaps, is_starting; // with `overlaps`, the starting call leaves long steps to a later poll
    uint8_t idle_checks;        // the watchdog's visits since the last step
};

struct pending_transfer {
    struct list link; // first, so that a leak checker finds the spare transfers reachable
    struct transfer transfer;
    struct execution *execution;
    const struct step *step;
    int number;
    bool cancelled;
    struct slice slice;
};

static inline struct pending_transfer *pending_at(const struct list *link)
{
    return container_of(link, struct pending_transfer, link);
}

// ---- For the other backends, within a blocking call. The messages carry that call's tag and signature.

// Moves the blocks that these ranks send, each in a message of its own, in a call that only moves data.
status sched_pass_blocks(const struct collective *call, struct senders senders);

// Reduces packed elements of `type` in place. `type` and `op` are NULL for a barrier. With 0 lanes, all ranks
// take part. Otherwise the caller heads one of `lanes` lanes, and meets that lane's heads on other hosts.
status sched_allreduce(const struct collective *call, int lanes, void *data, int64_t bytes,
                       struct datatype *type, struct op *op);

// ---- For the checks, in pending.c

// NULL unless the call is active or persistent.
struct execution *execution_find(const struct coll_state *state, uint64_t sequence);
struct execution *execution_with_tag(const struct coll_state *state, int tag);

bool execution_has_step(const struct execution *execution, enum action action, int rank);

// `rank` sends no block in this call, so a receive that still waits for one gets an empty message.
void execution_expect_no_block(struct coll_state *state, uint64_t sequence, int rank);

// Makes calls that have stood still query the ranks that they wait for. True if it should be called again.
bool executions_query_if_idle(struct coll_state *state);

// For a receive that failed, or did not bring what its step planned. OK if the call can go on all the same.
COLD status execution_check_received(struct execution *execution, const struct step *step,
                                     const struct transfer *receive);

// For a block from `rank` that is not as long as its room.
COLD status execution_judge_length(const struct execution *execution, int rank, int64_t room, int64_t sent);

void sched_close(struct coll_state *state);
