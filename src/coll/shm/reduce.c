// Reductions and the barrier in a segment. They read the other ranks' data where it lies, in a fixed order,
// so every rank and every run gets the same bits.
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

// From left to right, as reduce_linearly does by messages.
status reduce_at_root(struct coll_segment *segment, const struct collective *call,
                      const struct reduction *reduction)
{
    if (segment->rank != call->root) {
        struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
        return stream_write(segment, call, &mine);
    }
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_everyone(segment, call));
    for (int64_t offset = 0; offset < call->bytes; offset += PIECE_BYTES) {
        // In place, the result would overwrite the root's own data before its turn.
        _Alignas(CACHE_LINE) char partial[PIECE_BYTES];
        const char *sum = NULL;
        for (int rank = 0; rank < segment->size; rank++) {
            const char *next = reduction->in + offset;
            if (rank != segment->rank)
                TRY(stream_read(segment, call, rank, call->bytes, offset, &next));
            char *out = rank == segment->size - 1 ? reduction->out + offset : partial;
            if (sum)
                reduction_apply(reduction, out, sum, next, smaller(PIECE_BYTES, call->bytes - offset));
            sum = sum ? out : next;
        }
        segment_advance(segment, offset / PIECE_BYTES + 1);
    }
    return OK;
}

// Each rank adds up those before it by itself, so none waits for a rank that had to wait in turn. It adds
// from left to right, as scan_by_pipeline does by messages.
status scan_in_slots(struct coll_segment *segment, const struct collective *call,
                     const struct reduction *reduction)
{
    copy_short(slot_of(segment, segment->rank)->data, reduction->in, (size_t)call->bytes);
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_agreement(segment, call, 0, segment->rank));
    int operands = segment->rank + (call->kind == COLL_SCAN);
    if (operands > 0)
        copy_short(reduction->out, slot_of(segment, 0)->data, (size_t)call->bytes);
    for (int rank = 1; rank < operands; rank++)
        reduction_apply(reduction, reduction->out, reduction->out, slot_of(segment, rank)->data, call->bytes);
    return OK;
}

// Rank 0's slot has the result. All ranks read that line, but none writes it, so the caches hand it on.
// A barrier has no `reduction`.
static NOINLINE status allreduce_by_tree(struct coll_segment *segment, const struct collective *call,
                                         const struct reduction *reduction)
{
    struct slot *own = slot_of(segment, segment->rank);
    _Alignas(CACHE_LINE) char sum[SLOT_DATA_BYTES];
    size_t bytes = reduction ? (size_t)call->bytes : 0;
    if (reduction)
        copy_short(sum, reduction->in, bytes);
    for (int i = 0; i < segment->child_count; i++)
        __builtin_prefetch(slot_of(segment, segment->children[i]));
    for (int i = 0; i < segment->child_count; i++) {
        int child = segment->children[i];
        TRY(segment_await_agreement(segment, call, child, child + 1));
        if (bytes > 0)
            reduction_apply(reduction, sum, sum, slot_of(segment, child)->data, (int64_t)bytes);
    }
    if (segment->rank == 0 && segment_spans_hosts(segment))
        TRY(reduce_among_hosts(call, 1, sum, (int64_t)bytes));
    copy_short(own->data, sum, bytes);
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_agreement(segment, call, 0, 1));
    segment_note_agreement(segment);
    if (reduction)
        copy_short(reduction->out, slot_of(segment, 0)->data, bytes);
    return OK;
}

status allreduce_in_slots(struct coll_segment *segment, const struct collective *call,
                          const struct reduction *reduction)
{
    if (segment->children)
        return allreduce_by_tree(segment, call, reduction);
    copy_short(slot_of(segment, segment->rank)->data, reduction->in, (size_t)call->bytes);
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_everyone(segment, call));
    const char *sum = slot_of(segment, 0)->data;
    for (int rank = 1; call->bytes > 0 && rank < segment->size; rank++, sum = reduction->out)
        reduction_apply(reduction, reduction->out, sum, slot_of(segment, rank)->data, call->bytes);
    return OK;
}

status barrier_in_slots(struct coll_segment *segment, const struct collective *call)
{
    if (segment->children)
        return allreduce_by_tree(segment, call, NULL);
    segment_publish(segment, call->signature, 0);
    return segment_await_everyone(segment, call);
}

// Reduces the same range of all ranks' halves into `out`. This rank's own operand is `own`.
static void reduce_halves(const struct coll_segment *segment, const struct reduction *reduction,
                          int64_t round, int64_t start, int64_t bytes, const char *own, char *out)
{
    const char *sum = segment->rank == 0 ? own : swapped_by(segment, 0, round) + start;
    for (int rank = 1; rank < segment->size; rank++, sum = out)
        reduction_apply(reduction, out, sum,
                        rank == segment->rank ? own : swapped_by(segment, rank, round) + start, bytes);
}

// Every rank reduces everything: one wait a round, and for two ranks no more traffic than sharing the work.
status allreduce_alone(struct coll_segment *segment, const struct collective *call,
                       const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    int64_t round_bytes = segment_swap_bytes(segment);
    for (int64_t round = 0, offset = 0; offset < call->bytes; round++, offset += round_bytes) {
        int64_t bytes = smaller(round_bytes, call->bytes - offset);
        char *half = NULL;
        TRY(segment_take_for_swap(segment, call, round + 2, &half));
        share_bytes(segment, half, &mine, offset, bytes);
        TRY(segment_meet(segment, call, round + 1));
        reduce_halves(segment, reduction, round, 0, bytes, segment->rank < 2 ? reduction->in + offset : half,
                      reduction->out + offset);
        segment_end_swap(segment);
    }
    return OK;
}

// Each rank reduces its share into the gap that it left in its own half, and all then collect the shares.
status allreduce_in_shares(struct coll_segment *segment, const struct collective *call,
                           const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    for (int64_t round = 0, offset = 0; offset < call->bytes; round++, offset += HALF_BYTES) {
        int64_t bytes = smaller(HALF_BYTES, call->bytes - offset);
        int64_t start = part_start(bytes, segment->rank, segment->size),
                end = part_start(bytes, segment->rank + 1, segment->size);
        const char *in = reduction->in + offset;
        char *half = NULL;
        TRY(segment_take_half(segment, call, 2 * round + 3, &half));
        share_bytes(segment, half, &mine, offset, start);
        share_bytes(segment, half + end, &mine, offset + end, bytes - end);
        TRY(segment_meet(segment, call, 2 * round + 1));
        reduce_halves(segment, reduction, round, start, end - start, in + start, half + start);
        TRY(segment_meet(segment, call, 2 * round + 2));
        for (int rank = 0; rank < segment->size; rank++) {
            int64_t from = part_start(bytes, rank, segment->size);
            long_copy(reduction->out + offset + from, half_of(segment, rank, round) + from,
                      (size_t)(part_start(bytes, rank + 1, segment->size) - from));
        }
    }
    return OK;
}
