// The v and w forms in which a rank has a block for each other, of a size that only the two of them know. The
// sender's slot lists where each block ends. The blocks follow the list if they fit, and otherwise lie in a
// buffer. If they are too long for that, or on a device, the slot says that the whole call goes by messages.
#include "coll/sched/algorithms.h"
#include "coll/sched/execution.h"
#include "coll/shm/stream.h"

_Static_assert(LISTED_RANKS_MAX * sizeof(int32_t) <= SLOT_DATA_BYTES, "the list fits in a slot");

static int32_t *ends_of(const struct coll_segment *segment, int rank)
{
    return (int32_t *)slot_of(segment, rank)->data;
}

static int64_t total_of(const struct coll_segment *segment, int rank)
{
    return ends_of(segment, rank)[segment->size - 1];
}

// NULL if the blocks of `rank` do not fit there.
static char *after_list(const struct coll_segment *segment, int rank)
{
    bool fits = segment->size * (int64_t)sizeof(int32_t) + total_of(segment, rank) <= SLOT_DATA_BYTES;
    return fits ? (char *)(ends_of(segment, rank) + segment->size) : NULL;
}

struct listed {
    int count;
    struct buffer blocks[LISTED_RANKS_MAX];
};

// False if the blocks for the others have more than `limit` bytes, or are on a device.
static bool list_blocks(const struct coll_segment *segment, const struct collective *call, int64_t limit,
                        struct listed *list)
{
    struct buffer *blocks = list->blocks;
    int64_t end = 0;
    list->count = segment->size;
    for (int rank = 0; rank < list->count; rank++) {
        blocks[rank] = side_locate_block(&call->send, rank);
        int64_t bytes = rank == segment->rank ? 0 : blocks[rank].bytes;
        if (bytes > limit - end || buffer_is_on_device(&blocks[rank]))
            return false;
        ends_of(segment, segment->rank)[rank] = (int32_t)(end += bytes);
    }
    return true;
}

static void publish_blocks(struct coll_segment *segment, const struct collective *call,
                           const struct listed *list, char *to, int32_t place)
{
    const struct buffer *blocks = list->blocks;
    for (int rank = 0; rank < list->count; rank++) {
        if (rank == segment->rank)
            continue;
        share_bytes(segment, to, &blocks[rank], 0, blocks[rank].bytes);
        to += blocks[rank].bytes;
    }
    segment_publish(segment, call->signature, place);
}

// `buffer` has the blocks of `rank`, unless its slot does.
static status read_block(const struct coll_segment *segment, const struct collective *call, int rank,
                         const char *buffer, struct buffer room)
{
    const int32_t *ends = ends_of(segment, rank);
    const char *in_slot = after_list(segment, rank);
    int64_t start = segment->rank > 0 ? ends[segment->rank - 1] : 0, bytes = ends[segment->rank] - start;
    if (unlikely(bytes != room.bytes))
        TRY(check_room(&(struct mismatch){call->comm, call->sequence, rank,
                                          signature_with_bytes(call->signature, room.bytes),
                                          signature_with_bytes(call->signature, bytes)}));
    buffer_write(&room, 0, (in_slot ? in_slot : buffer) + start, bytes);
    return OK;
}

static status publish_and_send(struct coll_segment *segment, const struct collective *call, algorithm *plan)
{
    segment_publish(segment, call->signature, BY_MESSAGE);
    return sched_run(call, plan);
}

status exchange_listed(struct coll_segment *segment, const struct collective *call)
{
    struct listed list;
    if (!list_blocks(segment, call, HALF_BYTES, &list))
        return publish_and_send(segment, call, exchange_pairwise);
    char *to = after_list(segment, segment->rank);
    if (!to)
        TRY(segment_take_for_swap(segment, call, 1, total_of(segment, segment->rank), &to));
    publish_blocks(segment, call, &list, to, (int32_t)segment->half ^ 1);
    struct buffer own_room = side_locate_block(&call->receive, segment->rank);
    if (!call->in_place)
        buffer_copy(&own_room, &list.blocks[segment->rank]);
    TRY(segment_await_everyone(segment, call));
    if (segment_has_sender_by_message(segment))
        return sched_run(call, exchange_pairwise);
    status result = OK;
    for (int rank = 0; rank < segment->size && !result; rank++)
        if (rank != segment->rank)
            result = read_block(segment, call, rank, swapped_by(segment, rank, 0),
                                side_locate_block(&call->receive, rank));
    segment_end_swap(segment);
    // Both ranks of a pair must trade their buffers, so the failure may not abort the other before it has.
    if (unlikely(result) && segment->traded) {
        segment_advance(segment, 1);
        segment_await_all(segment, call, progress_at(segment, 1));
    }
    return result;
}

static status scatter_from_root(struct coll_segment *segment, const struct collective *call)
{
    struct listed list;
    struct buffer own_room = side_locate(&call->receive);
    if (!list_blocks(segment, call, QUEUED_BYTES_MAX, &list))
        return publish_and_send(segment, call, scatter_directly);
    int64_t total = total_of(segment, segment->rank);
    if (total > SHORT_BYTES_MAX && !segment_has_room_soon(segment, call, total))
        return publish_and_send(segment, call, scatter_directly);
    int32_t place = 0;
    char *in_slot = after_list(segment, segment->rank);
    if (!in_slot)
        TRY(segment_take_queued(segment, call, total, &place));
    publish_blocks(segment, call, &list, in_slot ? in_slot : queue_of(segment, segment->rank) + place, place);
    if (!call->in_place)
        buffer_copy(&own_room, &list.blocks[segment->rank]);
    return OK;
}

status scatter_listed(struct coll_segment *segment, const struct collective *call)
{
    if (segment->rank == call->root)
        return scatter_from_root(segment, call);
    segment_publish(segment, call->signature, 0);
    TRY(segment_await_agreement(segment, call, call->root, call->root + 1));
    int32_t place = slot_of(segment, call->root)->place;
    if (place == BY_MESSAGE)
        return sched_run(call, scatter_directly);
    return read_block(segment, call, call->root, queue_of(segment, call->root) + place,
                      side_locate(&call->receive));
}
