// The audit finds mismatches in which no rank waits, both while the program runs and in MPI_Finalize.
#include "base/clock.h"
#include "base/memory.h"
#include "coll/check/check.h"
#include "coll/coll.h"
#include "coll/sched/execution.h"
#include "coll/shm/shm.h"
#include "comm/lookup.h"
#include "engine/backtrace.h"

#include <inttypes.h>
#include <stdatomic.h>

// ---- Unexpected messages

// The nearest call, past or future, that has this tag.
static uint64_t sequence_of_tag(const struct coll_state *state, int tag)
{
    uint64_t next = state->series[tag % SERIES].calls * SERIES,
             ahead = ((uint64_t)tag - next) % TAG_SEQUENCES;
    return next + ahead - (ahead >= TAG_SEQUENCES / 2 && next + ahead >= TAG_SEQUENCES ? TAG_SEQUENCES : 0);
}

struct audit {
    struct coll_state *state;
    int limit;
    uint64_t sequence;
    status failure;
};

static status audit_message(struct audit *audit, const struct unexpected_summary *message)
{
    struct coll_state *state = audit->state;
    struct comm *comm = state->comm;
    bool own_side = message->tag & TAG_OWN_SIDE;
    const struct comm *over = own_side ? comm->local : comm;
    if (!over || message->context != over->context + CONTEXT_COLLECTIVE)
        return OK;
    const struct execution *execution =
        message->tag & TAG_PERSISTENT ? execution_with_tag(state, message->tag & ~TAG_OWN_SIDE) : NULL;
    audit->sequence = execution ? execution->sequence : sequence_of_tag(state, message->tag);
    const struct past_call *record = record_of(state, audit->sequence);
    if (execution ? execution->failure : !record || record->failure)
        return OK;
    struct mismatch sides = {comm, audit->sequence,
                             own_side ? own_side_rank(message->source) : message->source,
                             execution ? execution->signature : record->signature, message->signature};
    if (!signatures_agree(sides.mine, sides.theirs))
        return mismatch_error(&sides);
    if (!leaves_out_empty_blocks(signature_kind(sides.mine), comm->size, comm->peer_count))
        return OK;
    execution = execution_find(state, audit->sequence);
    if (execution ? execution_has_step(execution, STEP_RECEIVE, message->source)
                  : state->blocking && state->blocking->sequence == audit->sequence)
        return OK;
    sides.mine = signature_with_bytes(sides.mine, 0);
    sides.theirs = signature_with_bytes(sides.theirs, message->bytes);
    return mismatch_of_length(&sides);
}

static bool visit(void *subject, const struct unexpected_summary *message)
{
    struct audit *audit = subject;
    audit->failure = audit_message(audit, message);
    return !audit->failure && --audit->limit > 0;
}

// Examines at most `limit` messages, or every call would walk a long queue. MPI_Finalize looks at the rest.
static struct audit audit_messages(struct coll_state *state, int limit)
{
    struct audit audit = {state, limit, 0, OK};
    p2p_each_unexpected(visit, &audit);
    return audit;
}

static void audit_and_fail(struct coll_state *state, int limit)
{
    struct audit audit = audit_messages(state, limit);
    if (audit.failure)
        check_fail(state, audit.sequence, audit.failure, false);
}

void check_audit_history(struct coll_state *state)
{
    audit_and_fail(state, HISTORY_LENGTH);
}

static void watch(struct task *task)
{
    struct coll_state *state = container_of(task, struct coll_state, watchdog);
    audit_and_fail(state, 1024);
    shm_audit_and_fail(state);
    check_review_notices(state);
    if (executions_query_if_idle(state))
        check_watch(state);
}

void check_start_watchdog(struct coll_state *state)
{
    state->watchdog = (struct task){.run = watch, .worker = comm_worker(state->comm)};
    engine_queue_at(&state->watchdog, clock_now() + (state->is_impatient ? 1 : 100) * MILLISECOND);
}

// ---- At the end

// These belong to the process, because a communicator may be freed before MPI_Finalize.
static _Atomic status unreturned_failure;
static atomic_bool some_failure_returned;

void check_note_for_finalize(status failure, bool is_returned)
{
    if (is_returned)
        some_failure_returned = true;
    else
        atomic_compare_exchange_strong(&unreturned_failure, &(status){OK}, failure);
}

void check_report_late(struct comm *comm, status failure)
{
    if (errhandler_is_fatal(&comm->object))
        boot_abort(1, format_string("%s%s", status_message(failure), backtrace_call_line("noticed")));
    boot_warn(status_message(failure));
    check_note_for_finalize(failure, false);
}

void check_close(struct coll_state *state)
{
    status failure = state->watchdog.queued ? audit_messages(state, HISTORY_LENGTH).failure : OK;
    keep_first_error(&failure, shm_audit(state, false));
    if (failure && !state->comm->failure)
        check_report_late(state->comm, failure);
    engine_unqueue(&state->watchdog);
    check_drop_notices(state);
}

static bool explain_stray(void *subject, const struct unexpected_summary *message)
{
    char call[SIGNATURE_TEXT_BYTES], label[COMM_LABEL_BYTES];
    if (message->context % CONTEXT_USES != CONTEXT_COLLECTIVE)
        return true;
    struct comm *comm = comm_with_context(message->context - CONTEXT_COLLECTIVE);
    const struct coll_state *state = comm ? coll_state_of(comm) : NULL;
    uint64_t sequence = state ? sequence_of_tag(state, message->tag) : (uint64_t)message->tag % TAG_SEQUENCES;
    bool called = state && sequence / SERIES < state->series[sequence % SERIES].calls;
    *(status *)subject =
        fail(MPI_ERR_NOT_SAME,
             "rank %d sent %" PRId64 " bytes for collective %" PRIu64 " on %s, %s, but this rank %s",
             message->source, message->bytes, collective_number(sequence),
             comm ? comm_label(comm, label) : "a communicator", signature_text(message->signature, call),
             called ? "expected nothing from it in its own call" : "made no call that took them");
    return false;
}

// A collective that returned an error may leave unexpected messages. The program already knows of the
// failure, so MPI_Finalize does not report them again.
status coll_check_at_finalize(bool is_last_user)
{
    // The last rank's last message may have come since this one polled. Other jobs may never stop sending.
    enum { ROUNDS_MAX = 1000 };
    for (int round = 0; round < ROUNDS_MAX; round++)
        if (!engine_progress())
            break;
    status result = atomic_exchange(&unreturned_failure, OK), stray = OK;
    p2p_each_unexpected(explain_stray, &stray);
    for (struct comm *comm = comm_after(NULL); comm && !result; comm = comm_after(comm)) {
        if (comm->collectives && stray)
            result = audit_messages(coll_state_of(comm), INT32_MAX).failure;
        if (comm->collectives)
            keep_first_error(&result, shm_audit(coll_state_of(comm), true));
    }
    if (is_last_user)
        keep_first_error(&result, stray);
    return some_failure_returned ? OK : result;
}
