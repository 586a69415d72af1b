// What an execution does when a message is late, or is not what its schedule planned.
#include "coll/check/check.h"
#include "coll/sched/execution.h"

#include <inttypes.h>

static struct execution *execution_at(const struct list *link)
{
    return container_of(link, struct execution, link);
}

struct execution *execution_find(const struct coll_state *state, uint64_t sequence)
{
    list_each(link, &state->executions)
        if (execution_at(link)->sequence == sequence)
            return execution_at(link);
    return NULL;
}

struct execution *execution_with_tag(const struct coll_state *state, int tag)
{
    list_each(link, &state->executions)
        if (execution_at(link)->tag == tag)
            return execution_at(link);
    return NULL;
}

// The step's rank, encoded as in struct mismatch.
static int partner_of(const struct step *step)
{
    return step->own_side ? own_side_rank(step->rank) : step->rank;
}

bool execution_has_step(const struct execution *execution, enum action action, int rank)
{
    const struct schedule *schedule = execution->schedule;
    for (int i = 0; i < schedule->step_count; i++)
        if (schedule->steps[i].action == action && partner_of(&schedule->steps[i]) == rank)
            return true;
    return false;
}

// ---- Messages that are late

// Ranks that disagree may all wait and send nothing, as two roots of a reduction do. So a call that has stood
// still for two of the watchdog's visits queries its partners, once. Only the OLDEST waiting calls do so.
bool executions_query_if_idle(struct coll_state *state)
{
    enum { PATIENCE = 2, OLDEST = 32 };
    bool again = false;
    int waiting = 0;
    list_each(each, &state->executions) {
        struct execution *execution = execution_at(each);
        if (list_is_empty(&execution->pending) || execution->failure)
            continue;
        if (++waiting > OLDEST)
            break;
        if (execution->idle_checks == PATIENCE)
            continue;
        again |= ++execution->idle_checks < PATIENCE;
        for (struct list *link = execution->pending.next;
             execution->idle_checks == PATIENCE && link != &execution->pending; link = link->next)
            if (link == execution->pending.next || pending_at(link)->step->action == STEP_RECEIVE)
                check_query(state->comm, partner_of(pending_at(link)->step), execution->sequence,
                            execution->signature);
    }
    return again;
}

// Cancelling the receive completes it as an empty message. A program that waits for a missing block once will
// probably do so again, so later calls query sooner.
void execution_expect_no_block(struct coll_state *state, uint64_t sequence, int rank)
{
    struct execution *execution = execution_find(state, sequence);
    if (!execution)
        return;
    list_each(link, &execution->pending) {
        if (pending_at(link)->step->action == STEP_RECEIVE && pending_at(link)->step->rank == rank) {
            state->is_impatient = true;
            p2p_cancel_receive(&pending_at(link)->transfer);
            return;
        }
    }
}

// ---- Messages that differ

static struct mismatch lengths_of(const struct execution *execution, int rank, int64_t room, int64_t sent)
{
    return (struct mismatch){execution->comm, execution->sequence, rank,
                             signature_with_bytes(execution->signature, room),
                             signature_with_bytes(execution->signature, sent)};
}

status execution_judge_length(const struct execution *execution, int rank, int64_t room, int64_t sent)
{
    struct mismatch sides = lengths_of(execution, rank, room, sent);
    return check_room(&sides);
}

// Replaces a broadcast's schedule with the one for the root's size, which needs no more scratch.
static void take_roots_size(struct execution *execution, int64_t bytes)
{
    struct call_shape shape = execution->schedule->shape;
    shape.bytes = bytes;
    schedule_release(execution->schedule);
    execution->schedule = schedule_for_shape(execution->comm, &shape);
    execution->next_step = (int)smaller(execution->next_step, LEADING_STEPS);
    execution->signature = signature_with_bytes(execution->signature, bytes);
}

status execution_check_received(struct execution *execution, const struct step *step,
                                const struct transfer *receive)
{
    struct mismatch sides = {execution->comm, execution->sequence, partner_of(step), execution->signature,
                             receive->signature};
    int64_t theirs = signature_bytes(sides.theirs);
    bool differs = !signatures_equal(sides.mine, sides.theirs);
    status error = receive->request.error;
    if (error && status_code(error) != MPI_ERR_TRUNCATE)
        return error;
    if (!signatures_agree(sides.mine, sides.theirs) || (differs && step->size_rule == SIZE_RULE_EXACT))
        return mismatch_error(&sides);
    if (step->size_rule == SIZE_RULE_BUNDLE)
        return OK;
    if (differs && step->size_rule == SIZE_RULE_LEADING) {
        TRY(check_room(&sides));
        take_roots_size(execution, theirs);
        return OK;
    }
    if (error && (theirs == SIZE_VARIES || step->size_rule != SIZE_RULE_DIRECT)) {
        char call[SIGNATURE_TEXT_BYTES];
        return fail(MPI_ERR_TRUNCATE, "in collective %" PRIu64 ", %s, ranks disagree about the size: %s",
                    collective_number(execution->sequence), signature_text(execution->signature, call),
                    status_message(error));
    }
    sides = lengths_of(execution, sides.rank, step->to.bytes, error ? theirs : receive->request.status.bytes);
    if (signatures_equal(sides.mine, sides.theirs))
        return error;
    return step->size_rule == SIZE_RULE_DIRECT ? check_room(&sides) : mismatch_of_length(&sides);
}
