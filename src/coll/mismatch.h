// What a run does when another rank's call turns out not to match its own: it fails, goes on with less data,
// or starts afresh. The runs of a correct program only ask run_can_start_afresh and run_leaves_out.
#pragma once

#include "coll/run.h"

// No rank ends such a call before all have agreed on the sizes, so all are still there to start again.
static inline bool run_can_start_afresh(const struct run *run)
{
    enum collective_kind kind = signature_kind(run->signature);
    return kind >= COLL_ALLGATHER && kind <= COLL_ALLTOALL && !comm_is_inter(run->comm) &&
           !(run->message_tag & TAG_AFRESH);
}

// Makes it withdraw its messages and end with `failure`. A persistent run fails from then on.
void run_fail(struct run *run, status failure, bool tell_others);

// The ranks' sizes are not all equal, as that of `rank` shows. Only an allgather or alltoall needs to act.
void run_start_afresh(struct run *run, int rank, struct signature theirs);

// `rank` will send nothing more with this tag, so receives that wait for it get an empty message.
void run_expect_nothing(struct run *run, int rank, int tag, struct signature theirs);

// True if the run has an empty block for `rank`, and does not send it.
bool run_leaves_out(const struct run *run, int rank);

// For a receive that failed, or did not bring what its step planned. OK if the run can go on all the same.
COLD status run_judge_receipt(struct run *run, const struct step *step, const struct transfer *receive);

// For a block from `rank` that is not as long as its room.
COLD status run_judge_length(const struct run *run, int rank, int64_t room, int64_t sent, bool may_be_short);

// An interrupted run withdraws its messages. Once they have all ended it restarts, unless it has failed, and
// its first messages tell the other ranks to do likewise. When that attempt ends, it discards the first.
COLD void run_withdraw(struct run *run);
COLD void run_restart(struct run *run);
COLD void run_discard_first_attempt(const struct run *run);
