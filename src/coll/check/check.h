// How ranks find out that they disagree about a collective, and how all of them then leave it.
//
// Every message and slot carries its call's signature, and whoever takes data compares that with its own.
// Three things cover the ranks that take nothing from one another:
//
//   query    A call that has waited for a while shows its signature to the ranks that it waits for.
//   audit    Now and then, unexpected messages are compared with the calls that they were sent for, and
//            each slot of a segment with that of the next rank.
//   finalize A collective's message that is still unexpected at the end is an error.
//
// The rank that finds a mismatch aborts its call, and all others get a notice to abort theirs. Only
// signatures that were really called are compared, so a call that has left the history is never reported.
#pragma once

#include "coll/check/signature.h"
#include "coll/state.h"

// Aborts a call on all ranks, and returns `failure`. `is_returned` says that the caller hands that to the
// program. If no call or request does, see check_report_late.
COLD status check_fail(struct coll_state *state, uint64_t sequence, status failure, bool is_returned);

// Sends this call's signature to a rank that it waits for. `rank` is as in struct mismatch.
void check_query(struct comm *comm, int rank, uint64_t sequence, struct signature signature);

packet_handler check_on_packet;

// Acts on the notices that came before their calls began.
void check_review_notices(struct coll_state *state);

// Call check_new_call as soon as a new call can be aborted. It audits calls before they leave the history.
void check_audit_history(struct coll_state *state);
static inline void check_new_call(struct coll_state *state, const struct series *series)
{
    if (unlikely(state->notices))
        check_review_notices(state);
    if (unlikely(series->calls <= series->audit_until) && series->calls % (HISTORY_LENGTH / 2) == 0)
        check_audit_history(state);
}

// Call check_watch after any step that uses messages. It starts the watchdog, a timer that audits and makes
// idle calls query.
void check_start_watchdog(struct coll_state *state);
static inline void check_watch(struct coll_state *state)
{
    if (unlikely(!state->watchdog.queued))
        check_start_watchdog(state);
}

// For a mismatch that no call is left to return. A fatal handler ends the job. Otherwise the mismatch is
// printed, and MPI_Finalize fails.
COLD void check_report_late(struct comm *comm, status failure);

// Tells MPI_Finalize of a failure, and whether some rank's call has returned it to the program.
COLD void check_note_for_finalize(status failure, bool is_returned);

// The last audit, when the communicator is destroyed.
void check_close(struct coll_state *state);
void check_drop_notices(struct coll_state *state);
