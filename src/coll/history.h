// What a communicator remembers of its collectives, from the first of them on, and how ranks find out that
// they disagree about one even if neither receives from the other.
#pragma once

#include "base/map.h"
#include "coll/signature.h"

enum { HISTORY_LENGTH = 16 };

struct lane {
    uint32_t calls;
    uint32_t failed; // a bit for each entry of `recent`
    struct signature recent[HISTORY_LENGTH];
};

struct history {
    struct comm_part part;
    struct comm_part *shm; // the shared-memory paths' own; destroyed with the rest
    struct lane lanes[LANES];
    status failure; // of the latest collective that failed
    struct comm *comm;
    struct comm_part *offload; // UCC's team, or the record that there is none
    bool is_offloaded;
    uint64_t own_side_key; // or 0
    struct hosts *hosts;   // made for the first schedule
    struct list schedules;
    int schedule_count;
};

COLD struct history *history_new(struct comm *comm);

static inline struct history *history_of(struct comm *comm)
{
    return likely(comm->collectives) ? (struct history *)comm->collectives : history_new(comm);
}

// What other ranks have said of collectives that this one has yet to call.
INTERNAL struct map early_news;
status history_review(struct collective *call);

// Gives the call its number and signature. Fails if it is already known to disagree with another rank's.
static ALWAYS_INLINE status history_record(struct collective *call)
{
    struct signature signature = signature_of(call);
    uint32_t lane_number = call->form == FORM_NONBLOCKING;
    struct lane *lane = &history_of(call->comm)->lanes[lane_number];
    uint32_t sequence = lane_number * LANE_LENGTH + lane->calls++ % LANE_LENGTH;
    lane->recent[sequence % HISTORY_LENGTH] = signature;
    lane->failed &= ~(1U << sequence % HISTORY_LENGTH);
    call->sequence = sequence;
    call->signature = signature;
    return unlikely(early_news.count) ? history_review(call) : OK;
}

// For a blocking call that waits without a schedule: not OK once the collective is known to have failed.
static inline status history_failure(const struct collective *call)
{
    const struct history *history = (const struct history *)call->comm->collectives;
    const struct lane *lane = &history->lanes[call->sequence / LANE_LENGTH];
    return lane->failed >> call->sequence % HISTORY_LENGTH & 1 ? history->failure : OK;
}

// Tells the other ranks that this one gives the collective up, unless the error is about to end the job.
// Their calls then fail too, and do not wait for it. Returns `failure`.
COLD status history_give_up(struct comm *comm, uint32_t sequence, status failure);

// The same for a run, which another rank may have told of the failure.
COLD void history_note_failure(struct comm *comm, int tag, status failure, bool tell_others);

// Shows a signature to a rank that keeps this one waiting. It answers only if it disagrees.
COLD void history_question(const struct comm *comm, struct address awaited, struct signature signature);

// True if the two views cannot both be part of a call that ends well. Where only data is moved, sizes may
// differ, as long as the ranks would exchange the same messages: their receivers then judge.
bool signatures_conflict(const struct disagreement *sides);
