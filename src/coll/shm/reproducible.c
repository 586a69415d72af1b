// A short MPI_Allreduce for --reproducible, in which every rank reads all vectors.
#include "coll/operand_order.h"
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

static status reduce_copies(const struct coll_segment *segment, const struct collective *call,
                            const struct reduction *reduction, char *copies)
{
    sort_operands(call->op, reduction->type, copies, segment->size, call->bytes);
    const char *sum = copies + (segment->size - 1) * call->bytes;
    for (int rank = segment->size - 1; rank-- > 0; sum = reduction->out)
        TRY(reduction_apply(reduction, reduction->out, copies + rank * call->bytes, sum, call->bytes));
    return OK;
}

status reproducible_in_slots(struct coll_segment *segment, const struct collective *call,
                             const struct reduction *reduction)
{
    _Alignas(CACHE_LINE) char copies[COPIED_VECTORS_BYTES];
    copy_slot_data(slot_of(segment, segment->rank)->data, reduction->in, call->bytes);
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_everyone(segment, call));
    for (int rank = 0; rank < segment->size; rank++)
        copy_slot_data(copies + rank * call->bytes, slot_of(segment, rank)->data, call->bytes);
    return reduce_copies(segment, call, reduction, copies);
}

status reproducible_in_halves(struct coll_segment *segment, const struct collective *call,
                              const struct reduction *reduction)
{
    _Alignas(CACHE_LINE) char copies[COPIED_VECTORS_BYTES];
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    char *half = NULL;
    TRY(segment_take_for_swap(segment, call, 0, call->bytes, &half));
    share_bytes(segment, half, &mine, 0, call->bytes);
    TRY(segment_meet(segment, call, 1));
    for (int rank = 0; rank < segment->size; rank++)
        memcpy(copies + rank * call->bytes,
               rank == segment->rank ? reduction->in : swapped_by(segment, rank, 0), (size_t)call->bytes);
    segment_end_swap(segment);
    return reduce_copies(segment, call, reduction, copies);
}
