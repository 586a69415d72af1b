// MPI_Allreduce for --reproducible. Every rank reads all of a short vector's operands, and a share of a long
// one's.
#include "coll/operand_order.h"
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

static status reduce_copies(const struct coll_segment *segment, const struct reduction *reduction,
                            char *copies, int64_t bytes, char *out)
{
    sort_operands(reduction->op, reduction->type, copies, segment->size, bytes);
    const char *sum = copies + (segment->size - 1) * bytes;
    for (int rank = segment->size - 1; rank-- > 0; sum = out)
        TRY(reduction_apply(reduction, out, copies + rank * bytes, sum, bytes));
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
    return reduce_copies(segment, reduction, copies, call->bytes, reduction->out);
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
    return reduce_copies(segment, reduction, copies, call->bytes, reduction->out);
}

// A rank's share of the result takes the place of its own operands in its half, which no other rank needs.
static status reduce_round(struct coll_segment *segment, const struct collective *call,
                           const struct reduction *reduction, int64_t round)
{
    _Alignas(CACHE_LINE) char copies[COPIED_VECTORS_BYTES];
    int64_t offset = round * HALF_BYTES, bytes = smaller(HALF_BYTES, call->bytes - offset);
    int64_t start = part_start(bytes, segment->rank, segment->size),
            end = part_start(bytes, segment->rank + 1, segment->size);
    struct buffer mine = buffer_of_bytes(reduction->in + offset, bytes);
    char *half = NULL;
    TRY(segment_take_half(segment, call, 2 * round + 3, bytes, &half));
    share_bytes(segment, half, &mine, 0, start);
    share_bytes(segment, half + end, &mine, end, bytes - end);
    TRY(segment_meet(segment, call, 2 * round + 1));
    for (int64_t at = start, part; at < end; at += part) {
        part = smaller((int64_t)(COPIED_VECTORS_BYTES / CACHE_LINE / segment->size) * CACHE_LINE, end - at);
        for (int rank = 0; rank < segment->size; rank++)
            memcpy(copies + rank * part,
                   (rank == segment->rank ? mine.base : half_of(segment, rank, round)) + at, (size_t)part);
        TRY(reduce_copies(segment, reduction, copies, part, half + at));
    }
    TRY(segment_meet(segment, call, 2 * round + 2));
    for (int rank = 0; rank < segment->size; rank++) {
        int64_t at = part_start(bytes, rank, segment->size);
        memcpy(reduction->out + offset + at, half_of(segment, rank, round) + at,
               (size_t)(part_start(bytes, rank + 1, segment->size) - at));
    }
    return OK;
}

status reproducible_in_rounds(struct coll_segment *segment, const struct collective *call,
                              const struct reduction *reduction)
{
    for (int64_t round = 0; round * HALF_BYTES < call->bytes; round++)
        TRY(reduce_round(segment, call, reduction, round));
    return OK;
}
