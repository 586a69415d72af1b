// The way into every collective.
#pragma once

#include "coll/mirror.h"
#include "coll/run.h"
#include "coll/shm/shm.h"
#include "coll/ucc.h"

// Lays `count` blocks one after the other. Returns where each starts and where the last ends; the caller
// frees that once it has done with the blocks.
int64_t *blocks_in_a_row(struct blocks *blocks, struct numbers counts, int count);

// Fails on every rank that waits for this one, if the block that this rank sends itself does not fit.
status check_own_block(const struct collective *call);

COLD status fail_to_begin(const struct collective *call, status error);

// For a call on an intracommunicator that has been recorded.
static ALWAYS_INLINE status collective_run_blocking(struct collective *call)
{
    status result = OK;
    if (unlikely(ucc_is_wanted()) && call->form == FORM_BLOCKING && coll_ucc_try(call, &result))
        return result;
    if (coll_shm_try(call, &result))
        return result;
    TRY(run_to_end(call));
    coll_shm_after_schedule(call);
    return OK;
}

// Carries a blocking call out, or makes the request of another.
static ALWAYS_INLINE status collective_begin(struct collective *call, struct request **request)
{
    enum collective_form form = call->form;
    bool has_own_block = call->kind >= COLL_GATHER && call->kind <= COLL_ALLTOALLW;
    bool may_not_fit = has_own_block && (call->send.blocks || call->receive.blocks ||
                                         side_bytes(&call->send) != side_bytes(&call->receive));
    status result = history_record(call);
    if (may_not_fit && !result)
        result = check_own_block(call);
    if (unlikely(result))
        return fail_to_begin(call, result);
    if (form >= FORM_NONBLOCKING)
        return run_new(call, request);
    if (unlikely(comm_is_inter(call->comm)))
        return run_to_end(call);
    return devices_are_possible() ? collective_run_mirrored(call) : collective_run_blocking(call);
}
