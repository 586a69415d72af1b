#include "coll/mirror.h"

#include "coll/begin.h"
#include "coll/scratch.h"

struct mirror {
    struct buffer data, copy; // of all blocks; `copy.base` is NULL unless the data is on a device
};

// Points `side` to a packed copy. A reduction keeps its datatype, which has no gaps if it comes here.
static status mirror_open(struct mirror *mirror, struct side *side, int blocks, bool is_read)
{
    mirror->data = side_locate(side);
    int64_t block_bytes = mirror->data.bytes;
    mirror->copy.bytes = mirror->data.bytes *= blocks;
    if (block_bytes == 0 || !buffer_is_on_device(&mirror->data))
        return OK;
    TRY(scratch_take(mirror->copy.bytes, &mirror->copy.base));
    if (is_read)
        buffer_copy(&mirror->copy, &mirror->data);
    if (side->type->contiguous)
        side->base = (const void *)((uintptr_t)mirror->copy.base - (uintptr_t)side->type->true_lower_bound);
    else
        *side = side_of_bytes(mirror->copy.base, block_bytes);
    return OK;
}

// A reduce-scatter's blocks follow one another, whatever their counts.
static status mirror_vector(struct collective *call, struct mirror *send, struct mirror *receive)
{
    struct side vector = {call->send.base, call->bytes / call->send.type->size, call->send.type, NULL};
    TRY(mirror_open(send, &vector, 1, true));
    call->send.base = vector.base;
    return mirror_open(receive, &call->receive, 1, false);
}

// A block may be shorter than its room, whose rest must then stay as it was. Only a reduction is sure to fill
// it.
static status mirror_sides(struct collective *call, struct mirror *send, struct mirror *receive)
{
    enum collective_kind kind = call->kind;
    if (kind_scatters_result(kind))
        return mirror_vector(call, send, receive);
    int rank = call->comm->rank, size = call->comm->size;
    bool scatters = kind == COLL_SCATTER || kind == COLL_ALLTOALL;
    bool gathers = kind == COLL_GATHER || kind == COLL_ALLGATHER || kind == COLL_ALLTOALL;
    bool only_sends = call->root == rank && (kind == COLL_BCAST || (kind == COLL_SCATTER && call->in_place));
    bool only_receives = !only_sends && (kind == COLL_BCAST || call->in_place);
    if (!only_receives)
        TRY(mirror_open(send, &call->send, scatters ? size : 1, true));
    if (!only_sends)
        TRY(mirror_open(receive, &call->receive, gathers ? size : 1, only_receives || !kind_reduces(kind)));
    if (only_sends)
        call->receive = side_part(&call->send, scatters ? rank : 0);
    if (only_receives)
        call->send = side_part(&call->receive, gathers && !scatters ? rank : 0);
    return OK;
}

status collective_run_mirrored(const struct collective *call)
{
    struct collective mirrored = *call;
    struct mirror send = {0}, receive = {0};
    status result = coll_shm_touches_data(call) ? mirror_sides(&mirrored, &send, &receive) : OK;
    result = result ? fail_to_begin(call, history_give_up(call->comm, call->sequence, result))
                    : collective_run_blocking(&mirrored);
    if (receive.copy.base && !result)
        buffer_copy(&receive.data, &receive.copy);
    if (receive.copy.base)
        scratch_give_back(receive.copy.base);
    if (send.copy.base)
        scratch_give_back(send.copy.base);
    return result;
}
