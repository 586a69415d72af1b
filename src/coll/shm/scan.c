// Scans as chains. A rank waits only for ranks before it, so the first ones run ahead, and a long vector
// passes along piece by piece. They add from left to right, as scan_by_pipeline does by messages.
//
// Each link of the chain is a few ranks. The last publishes the sum so far, and the others their vectors.
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

// For a vector that fits in a slot. Reading a few more slots is quicker than waiting for one rank after
// another.
static int ranks_in_link(const struct coll_segment *segment)
{
    return segment->size > 16 ? 8 : 4;
}

static ALWAYS_INLINE status scan_piece(struct coll_segment *segment, const struct collective *call,
                                       const struct reduction *reduction, int64_t total, int64_t offset,
                                       int link)
{
    int rank = segment->rank, first = rank & -link;
    int64_t bytes = smaller(PIECE_BYTES, total - offset), step = offset / PIECE_BYTES + 1;
    bool passes_on = rank < segment->size - 1, passes_sum = passes_on && rank > 0 && rank == first + link - 1;
    const char *own = reduction->in + offset, *sum = NULL;
    char *passed = NULL;
    if (passes_on)
        TRY(stream_take(segment, call, total, offset, &passed));
    if (passes_on && !passes_sum && total <= SLOT_DATA_BYTES)
        copy_slot_data(passed, own, bytes);
    else if (passes_on && !passes_sum)
        copier_copy(&segment->copier, passed, &(struct buffer){(char *)own, bytes, NULL}, 0, bytes);
    // The slot is published before any wait, since a rank in a mismatched call may be waiting for it.
    if (offset == 0)
        segment_publish(segment, call->signature, slot_of(segment, rank)->place);
    if (!passes_sum)
        segment_publish_step(segment, step);

    if (rank > 0 && offset == 0)
        segment_let_lead(segment, rank - 1);
    _Alignas(CACHE_LINE) char partial[SLOT_DATA_BYTES];
    for (int before = first - (first > 0); before < rank; before++) {
        TRY(segment_await_step(segment, call, before, step));
        const char *next = stream_at(segment, before, total, offset);
        if (sum)
            TRY(reduction_apply(reduction, partial, sum, next, bytes));
        sum = sum ? partial : next;
    }
    if (passes_sum) {
        TRY(reduction_apply(reduction, passed, sum, own, bytes));
        segment_publish_step(segment, step);
    }

    if (call->kind == COLL_SCAN && sum && !passes_sum)
        return reduction_apply(reduction, reduction->out + offset, sum, own, bytes);
    const char *result = call->kind == COLL_EXSCAN ? sum : sum ? passed : own;
    if (result && total <= SLOT_DATA_BYTES)
        copy_slot_data(reduction->out, result, bytes);
    else if (result)
        move_bytes(reduction->out + offset, result, (size_t)bytes);
    return OK;
}

status scan_in_chain(struct coll_segment *segment, const struct collective *call,
                     const struct reduction *reduction)
{
    if (call->bytes == 0) {
        segment_publish(segment, call->signature, 0);
        return segment_await_agreement(segment, call, segment->rank - (segment->rank > 0), segment->rank);
    }
    if (call->bytes <= SLOT_DATA_BYTES)
        return scan_piece(segment, call, reduction, call->bytes, 0, ranks_in_link(segment));
    for (int64_t offset = 0; offset < call->bytes; offset += PIECE_BYTES) {
        if (offset > 0)
            segment_advance(segment, offset / PIECE_BYTES);
        TRY(scan_piece(segment, call, reduction, call->bytes, offset, 1));
    }
    return OK;
}
