// The v and w forms in which a rank has a block for each other, of a size that only the two of them know. The
// sender's slot lists where each block ends. The blocks follow the list if they fit, and otherwise pass
// through its buffers, in rounds that carry a part of each. If they are too long for that, or on a device,
// they go as messages.
#include "coll/shm/messages.h"
#include "coll/shm/stream.h"

_Static_assert(LISTED_RANKS_MAX * sizeof(int32_t) <= SLOT_DATA_BYTES, "the list fits in a slot");
_Static_assert((int)LISTED_RANKS_MAX <= (int)SENDERS_MAX, "in place, all messages must pass in one schedule");
_Static_assert((int)LISTED_RANKS_MAX <= (int)FEW_RANKS, "even an empty block is sent as a message");

static int32_t *ends_of(const struct coll_segment *segment, int rank)
{
    return (int32_t *)slot_of(segment, rank)->data;
}

static int64_t total_of(const struct coll_segment *segment, const int32_t *ends)
{
    return ends[segment->size - 1];
}

// Where the blocks of `rank` follow the list in its slot, or NULL if they do not fit.
static char *after_list(const struct coll_segment *segment, int rank, const int32_t *ends)
{
    bool fits = segment->size * (int64_t)sizeof(int32_t) + total_of(segment, ends) <= SLOT_DATA_BYTES;
    return fits ? (char *)(ends_of(segment, rank) + segment->size) : NULL;
}

// The list is built here and copied to the slot last. Other ranks poll the slot, and would take its cache
// line away between stores that are far apart.
struct listed {
    int count;
    int32_t ends[LISTED_RANKS_MAX];
    struct buffer blocks[LISTED_RANKS_MAX];
};

static void write_list(const struct coll_segment *segment, const struct listed *list)
{
    copy_slot_data((char *)ends_of(segment, segment->rank), (const char *)list->ends,
                   list->count * (int64_t)sizeof *list->ends);
}

// False if the blocks should go as messages: those for other ranks exceed `limit` bytes, are on a device, or
// are so uneven that their rounds would be half empty.
static bool list_blocks(const struct coll_segment *segment, const struct collective *call, int64_t limit,
                        struct listed *list)
{
    struct buffer *blocks = list->blocks;
    int64_t end = 0, longest = 0;
    list->count = segment->size;
    for (int rank = 0; rank < list->count; rank++) {
        blocks[rank] = side_locate_block(&call->send, rank);
        int64_t bytes = rank == segment->rank ? 0 : blocks[rank].bytes;
        if (bytes > limit - end || buffer_is_on_device(&blocks[rank]))
            return false;
        list->ends[rank] = (int32_t)(end += bytes);
        longest = larger(longest, bytes);
    }
    return end <= HALF_BYTES || longest * (list->count - 1) <= 2 * end;
}

static int64_t bytes_for(const int32_t *ends, int receiver)
{
    return ends[receiver] - (receiver > 0 ? ends[receiver - 1] : 0);
}

// The most of each block that a sender puts into one round.
static int64_t share_of(const struct coll_segment *segment, const int32_t *ends)
{
    return total_of(segment, ends) <= HALF_BYTES ? HALF_BYTES
                                                 : HALF_BYTES / (segment->size - 1) & -CACHE_LINE;
}

// What a round carries of a block: where that lies in the block and in the sender's buffer.
struct part {
    int64_t offset, place, bytes;
};

static struct part part_of(const struct coll_segment *segment, int sender, const int32_t *ends, int receiver,
                           int64_t round)
{
    int64_t share = share_of(segment, ends), bytes = bytes_for(ends, receiver);
    if (share == HALF_BYTES)
        return (struct part){0, ends[receiver] - bytes, round == 0 ? bytes : 0};
    return (struct part){round * share, (receiver - (receiver > sender)) * share,
                         larger(0, smaller(share, bytes - round * share))};
}

static void write_parts(struct coll_segment *segment, const struct listed *list, char *to, int64_t round)
{
    for (int rank = 0; rank < list->count; rank++) {
        struct part part = part_of(segment, segment->rank, list->ends, rank, round);
        share_bytes(segment, to + part.place, &list->blocks[rank], part.offset, part.bytes);
    }
}

// `buffer` has the blocks of `rank`, unless its slot does.
static status read_part(const struct coll_segment *segment, const struct collective *call, int rank,
                        const char *buffer, struct buffer room, int64_t round)
{
    const int32_t *ends = ends_of(segment, rank);
    const char *in_slot = after_list(segment, rank, ends);
    int64_t bytes = bytes_for(ends, segment->rank);
    if (unlikely(bytes != room.bytes) && round == 0)
        TRY(check_room(&(struct mismatch){call->comm, call->sequence, rank,
                                          signature_with_bytes(call->signature, room.bytes),
                                          signature_with_bytes(call->signature, bytes)}));
    struct part part = part_of(segment, rank, ends, segment->rank, round);
    buffer_write(&room, part.offset, (in_slot ? in_slot : buffer) + part.place, part.bytes);
    return OK;
}

static status read_parts(const struct coll_segment *segment, const struct collective *call, int64_t round)
{
    for (int rank = 0; rank < segment->size; rank++)
        if (rank != segment->rank && !sends_by_message(segment, rank))
            TRY(read_part(segment, call, rank, swapped_by(segment, rank, round),
                          side_locate_block(&call->receive, rank), round));
    return OK;
}

static int64_t count_rounds(const struct coll_segment *segment)
{
    int64_t rounds = 1;
    for (int sender = 0; sender < segment->size; sender++) {
        const int32_t *ends = ends_of(segment, sender);
        bool has_several = !sends_by_message(segment, sender) && total_of(segment, ends) > HALF_BYTES;
        for (int rank = 0; has_several && rank < segment->size; rank++)
            rounds = larger(rounds, (bytes_for(ends, rank) - 1) / share_of(segment, ends) + 1);
    }
    return rounds;
}

// Exchanges of several rounds need three ranks or more, since two do as well by messages. In place, a round
// could overwrite data that has yet to be sent.
static int64_t exchange_limit(const struct coll_segment *segment, const struct collective *call)
{
    return segment->size > 2 && !call->in_place ? LISTED_BYTES_MAX : HALF_BYTES;
}

static status write_first_round(struct coll_segment *segment, const struct collective *call,
                                const struct listed *list)
{
    char *to = after_list(segment, segment->rank, list->ends);
    if (!to)
        TRY(segment_take_for_swap(segment, call, 0, smaller(total_of(segment, list->ends), HALF_BYTES), &to));
    write_parts(segment, list, to, 0);
    write_list(segment, list);
    segment_publish_swap(segment, call);
    struct buffer own_room = side_locate_block(&call->receive, segment->rank);
    if (!call->in_place)
        buffer_copy(&own_room, &list->blocks[segment->rank]);
    return OK;
}

// A failure aborts the other rank of a pair, which must have got far enough to trade its buffer too. So both
// meet here before a failure is returned, and before messages, which abort the call themselves.
static void ensure_trade(struct coll_segment *segment, const struct collective *call)
{
    segment_advance(segment, 1);
    segment_await_all(segment, call, progress_at(segment, 1));
}

// The messages go first, since in place the other blocks would overwrite them.
status exchange_listed(struct coll_segment *segment, const struct collective *call)
{
    struct listed list;
    bool is_listed = list_blocks(segment, call, exchange_limit(segment, call), &list);
    if (is_listed)
        TRY(write_first_round(segment, call, &list));
    else
        segment_publish(segment, call->signature, BY_MESSAGE);
    TRY(segment_await_swap(segment, call));
    if (segment->traded && (sends_by_message(segment, 0) || sends_by_message(segment, 1)))
        ensure_trade(segment, call);
    status result = segment_pass_messages(segment, call, 0, segment->size);
    if (likely(!result))
        result = read_parts(segment, call, 0);
    segment_end_swap(segment);
    if (unlikely(result) && segment->traded)
        ensure_trade(segment, call);
    for (int64_t round = 1, rounds = count_rounds(segment); round < rounds && !result; round++) {
        if (is_listed && total_of(segment, list.ends) > HALF_BYTES) {
            char *to = NULL;
            TRY(segment_take_for_swap(segment, call, round, HALF_BYTES, &to));
            write_parts(segment, &list, to, round);
        }
        TRY(segment_meet(segment, call, round + 1));
        result = read_parts(segment, call, round);
    }
    return result;
}

static status scatter_from_root(struct coll_segment *segment, const struct collective *call)
{
    struct listed list;
    struct buffer own_room = side_locate(&call->receive);
    if (!list_blocks(segment, call, QUEUED_BYTES_MAX, &list))
        return segment_send_messages(segment, call, call->signature);
    int64_t total = total_of(segment, list.ends);
    if (total > SHORT_BYTES_MAX && !segment_has_room_soon(segment, call, total))
        return segment_send_messages(segment, call, call->signature);
    int32_t place = 0;
    char *in_slot = after_list(segment, segment->rank, list.ends);
    if (!in_slot)
        TRY(segment_take_queued(segment, call, total, &place));
    write_parts(segment, &list, in_slot ? in_slot : queue_of(segment, segment->rank) + place, 0);
    write_list(segment, &list);
    segment_publish(segment, call->signature, place);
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
    if (sends_by_message(segment, call->root))
        return segment_pass_messages(segment, call, call->root, call->root + 1);
    return read_part(segment, call, call->root,
                     queue_of(segment, call->root) + slot_of(segment, call->root)->place,
                     side_locate(&call->receive), 0);
}
