#include "coll/call.h"

#include "base/memory.h"
#include "coll/offload/ucc.h"
#include "coll/sched/execution.h"

static void destroy(struct comm_part *part)
{
    SCOPED struct coll_state *state = (struct coll_state *)part;
    check_close(state);
    shm_close(state);
    offload_close(state);
    sched_close(state);
    scratch_clear(&state->scratch);
}

struct coll_state *coll_state_new(struct comm *comm)
{
    struct coll_state *state = allocate_zeroed(1, sizeof *state);
    state->part.destroy = destroy;
    state->comm = comm;
    state->abort = comm->failure;
    list_init(&state->executions);
    list_init(&state->schedules);
    list_init(&state->spare_transfers);
    comm->collectives = &state->part;
    return state;
}

bool coll_abort(struct coll_state *state, uint64_t sequence, status failure)
{
    const struct backend *const backends[] = {&offload_backend, &shm_backend, &sched_backend};
    struct past_call *record = record_of(state, sequence);
    bool is_pending = state->blocking && state->blocking->sequence == sequence;
    if (record)
        keep_first_error(&record->failure, failure);
    if (is_pending)
        keep_first_error(&state->abort, failure);
    for (size_t i = 0; i < LENGTH(backends); i++)
        is_pending |= backends[i]->abort(state, sequence, failure);
    return is_pending;
}

void coll_abort_all(struct comm *comm)
{
    struct coll_state *state = (struct coll_state *)comm->collectives;
    if (!state)
        return;
    state->abort = comm->failure;
    if (state->blocking)
        coll_abort(state, state->blocking->sequence, comm->failure);
    list_each(link, &state->executions) {
        struct execution *execution = container_of(link, struct execution, link);
        if (!execution->failure)
            coll_abort(state, execution->sequence, comm->failure);
    }
}

status call_end_in_failure(const struct collective *call, status result)
{
    struct coll_state *state = state_of(call);
    if (!state->abort)
        check_fail(state, call->sequence, result, true);
    // The call may have published its slot after the abort word was set, so the slot is withdrawn again.
    result = state->abort;
    shm_backend.abort(state, call->sequence, result);
    state->abort = call->comm->failure;
    shm_skip(call);
    return result;
}

status call_check_own_block(const struct collective *call)
{
    struct comm *comm = call->comm;
    if (comm_is_inter(comm) || call->in_place || (call->root != NO_ROOT && call->root != comm->rank))
        return OK;
    int64_t sent = side_block(&call->send, comm->rank).bytes,
            room = side_block(&call->receive, comm->rank).bytes;
    if (likely(sent == room))
        return OK;
    return check_room(&(struct mismatch){comm, call->sequence, comm->rank,
                                         signature_with_bytes(call->signature, room),
                                         signature_with_bytes(call->signature, sent)});
}

bool call_try_alone(const struct collective *call)
{
    if (comm_is_inter(call->comm) || call->comm->failure || kind_is_neighbourly(call->kind))
        return false;
    if (call->in_place || call->kind == COLL_BARRIER || call->kind == COLL_BCAST || call->kind == COLL_EXSCAN)
        return true;
    struct buffer from = side_locate_block(&call->send, 0), to = side_locate_block(&call->receive, 0);
    if (from.bytes != to.bytes)
        return false;
    buffer_copy(&to, &from);
    return true;
}

int64_t *blocks_in_a_row(struct blocks *blocks, struct numbers counts, int count)
{
    int64_t *starts = allocate(((size_t)count + 1) * sizeof *starts);
    starts[0] = 0;
    for (int i = 0; i < count; i++)
        if (__builtin_add_overflow(starts[i], numbers_get(counts, i), &starts[i + 1]))
            starts[i + 1] = INT64_MAX;
    *blocks = (struct blocks){.counts = counts, .displacements = {starts, true}};
    return starts;
}
