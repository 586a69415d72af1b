// The way through every collective: number the call, select a row of the table, and start its backend.
#pragma once

#include "coll/check/check.h"
#include "coll/select.h"
#include "coll/shm/pair.h"
#include "coll/shm/shm.h"
#include "coll/staging.h"
#include "device/device.h"

// Lays `count` blocks end to end. Returns their displacements and the total, in an array that the caller
// frees once it has done with `blocks`.
int64_t *blocks_in_a_row(struct blocks *blocks, struct numbers counts, int count);

// Fails if the block that this rank sends itself does not fit.
status call_check_own_block(const struct collective *call);

// Carries out a blocking call on a communicator of one rank, where it is at most a copy. False, with nothing
// done, if the call needs more than that or its counts disagree.
bool call_try_alone(const struct collective *call);

// Ends a blocking call that has failed or been aborted, and returns its error.
COLD status call_end_in_failure(const struct collective *call, status result);

static ALWAYS_INLINE struct series *call_number(struct coll_state *state, struct collective *call,
                                                unsigned index)
{
    struct series *series = &state->series[index];
    uint64_t number = series->calls++;
    call->sequence = number * SERIES + index;
    series->history[number % HISTORY_LENGTH] = (struct past_call){call->signature, OK};
    return series;
}

static ALWAYS_INLINE status call_start(struct coll_state *state, const struct collective *call,
                                       enum collective_kind kind, const struct rule *rule)
{
    if (rule->backend != &shm_backend && state->segment)
        shm_publish_signature(call);
    if (devices_are_possible() && rule->flags & STAGED)
        return staging_start(call, rule);
    if (rule->backend == &shm_backend && state->segment && pair_try(state->segment, call, kind))
        return OK;
    return rule->backend->start(call, rule, NULL);
}

// Runs a blocking call to its end, or makes the request of a nonblocking or persistent one.
static ALWAYS_INLINE status collective_begin(struct collective *call, struct request **request)
{
    enum collective_kind kind = call->kind;
    enum collective_form form = call->form;
    bool has_own_block = kind >= COLL_GATHER && kind <= COLL_ALLTOALLW;
    bool may_not_fit = has_own_block && (call->send.blocks || call->receive.blocks ||
                                         side_bytes(&call->send) != side_bytes(&call->receive));
    call->signature = signature_of(call);
    uint64_t key = selection_key(call);
    struct coll_state *state = coll_state_of(call->comm);
    struct series *series = call_number(state, call, form == FORM_NONBLOCKING);
    status result = may_not_fit ? call_check_own_block(call) : OK;
    if (form == FORM_PERSISTENT)
        shm_skip(call);
    if (form >= FORM_NONBLOCKING) {
        if (unlikely(result))
            return check_fail(state, call->sequence, result, true);
        const struct rule *rule = select_rule(&series->selections[kind], key, call);
        result = rule->backend->start(call, rule, request);
        check_new_call(state, series);
        return result;
    }

    state->blocking = call;
    check_new_call(state, series);
    if (likely(!(result | state->abort)))
        result = call_start(state, call, kind, select_rule(&series->selections[kind], key, call));
    if (unlikely(result | state->abort))
        result = call_end_in_failure(call, result);
    state->blocking = NULL;
    return result;
}
