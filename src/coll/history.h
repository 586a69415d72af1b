// What a communicator remembers of its collectives: how many there were, and what the last few were and how
// they fared.
#pragma once

#include "coll/news.h"
#include "coll/signature.h"

// A message's tag is its collective's number, so that a stray one cannot match a later call.
enum {
    TAG_SEQUENCES = LANES * LANE_LENGTH,
    TAG_PERSISTENT = TAG_SEQUENCES,     // such a collective keeps its number for as long as it lives
    TAG_OWN_SIDE = TAG_PERSISTENT << 1, // an intercommunicator's message, sent over its local communicator
    TAG_AFRESH = TAG_OWN_SIDE << 1,     // see schedule_afresh
};

static inline int tag_of(uint32_t sequence)
{
    return (int)(sequence % TAG_SEQUENCES);
}

// The context of the communicator that a collective's message was sent over.
static inline uint64_t context_of(const struct unclaimed *message)
{
    return message->context - CONTEXT_COLLECTIVE;
}

enum { HISTORY_LENGTH = 16 };

// What is known of a recent collective.
enum {
    MARK_FAILED = 1,
    MARK_UNEQUAL = 2, // some rank has other sizes than the rest, or spare room for its own block
    MARK_SPARING = 4, // it may send nothing to a rank that expects data
    MARK_AWAITED = 8, // another rank may have asked for its messages before it had a run, and asks only once
};

struct lane {
    uint32_t calls;
    uint8_t marks[HISTORY_LENGTH];
    struct signature recent[HISTORY_LENGTH];
    uint32_t first_hidden, hidden_count; // see history_hide_since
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
    struct list schedules;
    int schedule_count;
};

COLD struct history *history_new(struct comm *comm);

static inline struct history *history_of(struct comm *comm)
{
    return likely(comm->collectives) ? (struct history *)comm->collectives : history_new(comm);
}

// For a message or notice that came with this context and tag. NULL before the communicator's first
// collective.
struct history *history_find(uint64_t context, int tag);

// How many collectives of its lane this rank has called since the one with this tag. Negative if that is
// still to come.
int history_age(const struct history *history, int tag);

// Only a recent collective's signature and marks are still known.
bool history_is_recent(const struct history *history, int tag);
struct signature history_signature(const struct history *history, int tag);
bool history_has_failed(const struct history *history, int tag);

// These two take the number of a call that has been recorded.
static inline struct lane *lane_of(const struct comm *comm, uint32_t sequence)
{
    return &((struct history *)comm->collectives)->lanes[sequence / LANE_LENGTH % LANES];
}

static inline uint8_t *marks_of(const struct comm *comm, uint32_t sequence)
{
    return &lane_of(comm, sequence)->marks[sequence % HISTORY_LENGTH];
}

// Once for each communicator: the blocking collectives from `first` until now stood for no call of the
// program's.
void history_hide_since(struct comm *comm, uint32_t first);

// As messages give it: from 1, and without the hidden ones.
uint32_t collective_number(const struct comm *comm, uint32_t sequence);

// A bit for each kind of collective that has had MARK_SPARING in this process.
INTERNAL uint32_t sparing_kinds;

static inline bool may_be_spared(struct signature signature)
{
    return signature_kind(signature) < COLL_KINDS && sparing_kinds >> signature_kind(signature) & 1;
}

// For a call that may end without sending what another rank waits for. That rank will ask, and be told.
static inline void history_note_sparing(const struct collective *call)
{
    *marks_of(call->comm, call->sequence) |= MARK_SPARING;
    sparing_kinds |= 1U << call->kind;
}

static inline bool history_is_awaited(const struct collective *call)
{
    return *marks_of(call->comm, call->sequence) & MARK_AWAITED;
}

// Gives the call its number and signature. Fails if it is already known to disagree with another rank's.
static ALWAYS_INLINE status history_record(struct collective *call)
{
    struct signature signature = signature_of(call);
    uint32_t lane_number = call->form == FORM_NONBLOCKING;
    struct lane *lane = &history_of(call->comm)->lanes[lane_number];
    uint32_t sequence = lane_number * LANE_LENGTH + lane->calls++ % LANE_LENGTH;
    lane->recent[sequence % HISTORY_LENGTH] = signature;
    lane->marks[sequence % HISTORY_LENGTH] = 0;
    call->sequence = sequence;
    call->signature = signature;
    return unlikely(early_news.count) ? news_review(call) : OK;
}

// For a blocking call that waits without a schedule: not OK once the collective is known to have failed.
static inline status history_failure(const struct collective *call)
{
    const struct history *history = (const struct history *)call->comm->collectives;
    return *marks_of(call->comm, call->sequence) & MARK_FAILED ? history->failure : OK;
}

// Some collective, on this rank or another, has returned an error to the program.
INTERNAL bool some_failure_returned;

// Tells nobody. Ends the job if UCC has the communicator.
COLD void history_mark_failed(struct history *history, int tag, status failure);

// Tells the other ranks that this one gives the collective up, unless the error is about to end the job.
// Their calls then fail too, and do not wait for it. Returns `failure`.
COLD status history_give_up(struct comm *comm, uint32_t sequence, status failure);

// The same for a run, which another rank may have told of the failure.
COLD void history_note_failure(struct comm *comm, int tag, status failure, bool tell_others);
