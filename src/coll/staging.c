#include "coll/staging.h"

struct host_copy {
    struct scratch_pool *pool;
    struct buffer data, copy; // of all blocks; `copy.base` is NULL unless the data is on a device
};

// Points `side` to a packed copy. A reduction keeps its datatype, which has no gaps if it comes here.
static status stage_side(struct host_copy *host, struct side *side, int blocks, bool is_read)
{
    host->data = side_locate(side);
    int64_t block_bytes = host->data.bytes;
    host->copy.bytes = host->data.bytes *= blocks;
    if (block_bytes == 0 || !buffer_is_on_device(&host->data))
        return OK;
    TRY(scratch_take(host->pool, host->copy.bytes, &host->copy.base));
    if (is_read)
        buffer_copy(&host->copy, &host->data);
    if (side->type->contiguous)
        side->base = (const void *)((uintptr_t)host->copy.base - (uintptr_t)side->type->true_lower_bound);
    else
        *side = side_of_bytes(host->copy.base, block_bytes);
    return OK;
}

// A reduce-scatter's blocks follow one another, whatever their counts.
static status stage_vector(struct collective *call, struct host_copy *send, struct host_copy *receive)
{
    struct side vector = {call->send.base, call->bytes / call->send.type->size, call->send.type, NULL};
    TRY(stage_side(send, &vector, 1, true));
    call->send.base = vector.base;
    return stage_side(receive, &call->receive, 1, false);
}

// The receive side is copied in too, because a block may be shorter than its room, whose rest must not
// change. Only a reduction is sure to fill it.
static status stage_sides(struct collective *call, struct host_copy *send, struct host_copy *receive)
{
    enum collective_kind kind = call->kind;
    if (kind_scatters_result(kind))
        return stage_vector(call, send, receive);
    int rank = call->comm->rank, size = call->comm->size;
    bool scatters = kind == COLL_SCATTER || kind == COLL_ALLTOALL;
    bool gathers = kind == COLL_GATHER || kind == COLL_ALLGATHER || kind == COLL_ALLTOALL;
    bool only_sends = call->root == rank && (kind == COLL_BCAST || (kind == COLL_SCATTER && call->in_place));
    bool only_receives = !only_sends && (kind == COLL_BCAST || call->in_place);
    if (!only_receives)
        TRY(stage_side(send, &call->send, scatters ? size : 1, true));
    if (!only_sends)
        TRY(stage_side(receive, &call->receive, gathers ? size : 1, only_receives || !kind_reduces(kind)));
    if (only_sends)
        call->receive = side_part(&call->send, scatters ? rank : 0);
    if (only_receives)
        call->send = side_part(&call->receive, gathers && !scatters ? rank : 0);
    return OK;
}

// A noncontiguous reduction and MPI_Gatherv are not staged here: their algorithms handle device memory.
status staging_start(const struct collective *call, const struct rule *rule)
{
    struct scratch_pool *pool = &state_of(call)->scratch;
    struct collective staged = *call;
    struct host_copy send = {.pool = pool}, receive = {.pool = pool};
    bool is_needed = call->op ? call->send.type->contiguous && call->bytes > 0 : call->kind != COLL_GATHERV;
    status result = is_needed ? stage_sides(&staged, &send, &receive) : OK;
    if (!result)
        result = rule->backend->start(&staged, rule, NULL);
    if (receive.copy.base && !result)
        buffer_copy(&receive.data, &receive.copy);
    scratch_give_back(pool, receive.copy.base);
    scratch_give_back(pool, send.copy.base);
    return result;
}
