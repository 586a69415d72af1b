// Reductions and the barrier in a segment. They read the other ranks' data where it lies, in a fixed order,
// so every rank and every run gets the same bits.
#include "coll/shm/pair.h"
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

// Adds from left to right, as reduce_linearly does by messages.
status reduce_at_root(struct coll_segment *segment, const struct collective *call,
                      const struct reduction *reduction)
{
    if (segment->rank != call->root) {
        struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
        return stream_write(segment, call, &mine);
    }
    segment_publish(segment, call->signature, 0);
    segment_let_lead(segment, segment->rank == 0);
    TRY(segment_await_everyone(segment, call));
    for (int64_t offset = 0; offset < call->bytes; offset += PIECE_BYTES) {
        // Partial sums are kept apart: in place, they would overwrite the root's operand before it is added.
        _Alignas(CACHE_LINE) char partial[PIECE_BYTES];
        const char *sum = NULL;
        for (int rank = 0; rank < segment->size; rank++) {
            const char *next = reduction->in + offset;
            if (rank != segment->rank)
                TRY(stream_read(segment, call, rank, call->bytes, offset, &next));
            char *out = rank == segment->size - 1 ? reduction->out + offset : partial;
            if (sum)
                TRY(reduction_apply(reduction, out, sum, next, smaller(PIECE_BYTES, call->bytes - offset)));
            sum = sum ? out : next;
        }
        if (call->bytes > PIECE_BYTES)
            segment_advance(segment, offset / PIECE_BYTES + 1);
    }
    return OK;
}

// The first rank of each node collects from the first of each other child.
static status add_up_slots(struct coll_segment *segment, const struct collective *call,
                           const struct reduction *reduction, char *sum)
{
    const struct host_tree *tree = tree_for(segment, call);
    for (const struct host_node *node = tree->leaf->parent; node && node->first == tree->leaf->first;
         node = node->parent) {
        for (int i = 2; i < node->child_count; i++)
            __builtin_prefetch(slot_of(segment, tree->ranks[node->children[i].first]));
        for (int i = 1; i < node->child_count; i++) {
            int child = tree->ranks[node->children[i].first];
            TRY(segment_await_agreement(segment, call, child, child + 1));
            if (reduction)
                TRY(reduction_apply(reduction, sum, sum, slot_of(segment, child)->data, call->bytes));
        }
    }
    return OK;
}

// Rank 0's slot gets the result. All ranks only read that line, so their caches can share it. A barrier has
// no `reduction`.
static NOINLINE status allreduce_by_tree(struct coll_segment *segment, const struct collective *call,
                                         const struct reduction *reduction)
{
    struct slot *own = slot_of(segment, segment->rank);
    _Alignas(CACHE_LINE) char sum[SLOT_DATA_BYTES];
    int64_t bytes = reduction ? call->bytes : 0;
    if (reduction)
        copy_slot_data(sum, reduction->in, bytes);
    TRY(add_up_slots(segment, call, reduction, sum));
    if (segment->rank == 0 && segment_spans_hosts(segment))
        TRY(reduce_among_hosts(call, 1, sum, bytes));
    copy_slot_data(own->data, sum, bytes);
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_agreement(segment, call, 0, 1));
    segment_note_agreement(segment);
    if (reduction)
        copy_slot_data(reduction->out, slot_of(segment, 0)->data, bytes);
    return OK;
}

status allreduce_in_slots(struct coll_segment *segment, const struct collective *call,
                          const struct reduction *reduction)
{
    if (!segment->is_flat)
        return allreduce_by_tree(segment, call, reduction);
    copy_slot_data(slot_of(segment, segment->rank)->data, reduction->in, call->bytes);
    const char *partners = NULL;
    TRY(exchange_slots(segment, call, reduction->in, call->bytes, &partners));
    if (partners)
        return reduction_apply(reduction, reduction->out, segment->rank ? partners : reduction->in,
                               segment->rank ? reduction->in : partners, call->bytes);
    const char *sum = slot_of(segment, segment->size - 1)->data;
    for (int rank = segment->size - 1; rank-- > 0; sum = reduction->out)
        TRY(reduction_apply(reduction, reduction->out, slot_of(segment, rank)->data, sum, call->bytes));
    return OK;
}

status barrier_in_slots(struct coll_segment *segment, const struct collective *call)
{
    if (!segment->is_flat)
        return allreduce_by_tree(segment, call, NULL);
    segment_publish(segment, call->signature, 0);
    return segment_await_everyone(segment, call);
}

// Every rank reduces the whole vector. That takes one wait a round, and for two ranks no more traffic than
// sharing the work.
status allreduce_alone(struct coll_segment *segment, const struct collective *call,
                       const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    int64_t round_bytes = segment_swap_bytes(segment);
    for (int64_t round = 0, offset = 0; offset < call->bytes; round++, offset += round_bytes) {
        int64_t bytes = smaller(round_bytes, call->bytes - offset);
        char *half = NULL;
        TRY(segment_take_for_swap(segment, call, round, bytes, &half));
        share_bytes(segment, half, &mine, offset, bytes);
        TRY(segment_meet(segment, call, round + 1));
        // In place, the first sum overwrites this rank's vector, so its shared copy may have to serve.
        const char *own = segment->rank >= segment->size - 2 ? reduction->in + offset : half, *sum = NULL;
        char *out = reduction->out + offset;
        status result = OK;
        for (int rank = segment->size; rank-- > 0 && !result;) {
            const char *next = rank == segment->rank ? own : swapped_by(segment, rank, round);
            result = sum ? reduction_apply(reduction, out, next, sum, bytes) : OK;
            sum = sum ? out : next;
        }
        segment_end_swap(segment);
        TRY(result);
    }
    return OK;
}

static status swap_share(struct coll_segment *segment, const struct collective *call, int64_t round,
                         const char **partners)
{
    TRY(segment_meet(segment, call, round + 1));
    *partners = swapped_by(segment, !segment->rank, round);
    segment_end_swap(segment);
    return OK;
}

// Each of two ranks reduces one share, and they then swap the sums. That moves as much data as
// allreduce_alone, and halves the work of an operation that may be slow.
status allreduce_in_pair(struct coll_segment *segment, const struct collective *call,
                         const struct reduction *reduction)
{
    int own = segment->rank, other = !own;
    int64_t round_bytes = 2 * segment_swap_bytes(segment);
    for (int64_t round = 0, offset = 0; offset < call->bytes; round += 2, offset += round_bytes) {
        int64_t bytes = smaller(round_bytes, call->bytes - offset);
        int64_t longer = round_up((bytes + 1) / 2, reduction->type->size);
        int64_t starts[] = {offset, offset + longer}, lengths[] = {longer, bytes - longer};
        const char *in = reduction->in + starts[own], *partners = NULL;
        char *out = reduction->out + starts[own], *shared = NULL;
        TRY(segment_take_for_swap(segment, call, round, longer, &shared));
        move_bytes(shared, reduction->in + starts[other], (size_t)lengths[other]);
        TRY(swap_share(segment, call, round, &partners));
        // With traded buffers, `shared` is now `partners`. A program's operation overwrites its right
        // operand, so rank 0 sums into `shared` and rank 1 into `out`.
        TRY(segment_take_for_swap(segment, call, round + 1, longer, &shared));
        TRY(own == 0 ? reduction_apply(reduction, shared, in, partners, lengths[own])
                     : reduction_apply(reduction, out, partners, in, lengths[own]));
        move_bytes(own == 0 ? out : shared, own == 0 ? shared : out, (size_t)lengths[own]);
        TRY(swap_share(segment, call, round + 1, &partners));
        move_bytes(reduction->out + starts[other], partners, (size_t)lengths[other]);
    }
    return OK;
}
