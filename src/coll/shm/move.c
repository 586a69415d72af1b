// The collectives that only move data, among the ranks of one host.
#include "coll/shm/messages.h"
#include "coll/shm/stream.h"

// ---- From the root and to it

// Waits for a sender's slot, and gives the size of the block that it sends.
static ALWAYS_INLINE status await_sender(struct coll_segment *segment, const struct collective *call,
                                         int rank, int64_t room, int64_t *bytes)
{
    const struct slot *slot = slot_of(segment, rank);
    struct signature mine = signature_with_bytes(call->signature, room);
    segment_let_lead(segment, rank);
    TRY(segment_await_slot(segment, call, rank, &(int){segment_looks()}));
    *bytes = signature_bytes(slot->signature);
    if (likely(signatures_equal(slot->signature, mine)))
        return OK;
    struct mismatch sides = segment_sides(segment, call, rank);
    sides.mine = mine;
    return check_room(&sides);
}

// Several receivers that each read a long block of their own are faster than one root that writes them all.
static bool is_better_sent(const struct coll_segment *segment, const struct collective *call,
                           const struct buffer *block)
{
    if (block->bytes <= EAGER_BYTES_MAX)
        return false;
    if (segment->pair)
        return p2p_is_quick_to_reach(comm_peer(call->comm, !segment->rank), block);
    return call->kind == COLL_SCATTER && segment->size > 2 && !block->layout;
}

// The short blocks of a scatter can fill the root's buffers in a few calls. If a reader is then slow to come,
// messages let the root go on.
static bool would_hold_root(struct coll_segment *segment, const struct collective *call, int64_t total)
{
    return total > SHORT_BYTES_MAX && total <= HALF_BYTES && call->bytes <= SHORT_BYTES_MAX &&
           !segment_has_room_soon(segment, call, total);
}

// The blocks of a stream. A scatter leaves the root's own out where that makes no gap.
struct streamed {
    int first, count;
};

static struct streamed blocks_streamed(const struct coll_segment *segment, const struct collective *call)
{
    if (call->kind == COLL_BCAST)
        return (struct streamed){0, 1};
    return (struct streamed){call->root == 0,
                             segment->size - (call->root == 0 || call->root == segment->size - 1)};
}

static status send_from_root(struct coll_segment *segment, const struct collective *call)
{
    struct streamed blocks = blocks_streamed(segment, call);
    struct buffer all = side_block(&call->send, blocks.first);
    if (is_better_sent(segment, call, &all) || would_hold_root(segment, call, all.bytes * blocks.count))
        return segment_send_messages(segment, call, call->signature);
    all.bytes *= blocks.count;
    TRY(stream_write(segment, call, &all));
    if (call->kind == COLL_SCATTER && !call->in_place) {
        struct buffer own = side_block(&call->send, segment->rank), room = side_buffer(&call->receive);
        buffer_copy(&room, &own);
    }
    return OK;
}

status stream_from_root(struct coll_segment *segment, const struct collective *call)
{
    if (segment->rank == call->root)
        return send_from_root(segment, call);
    struct buffer room = side_buffer(&call->receive);
    struct streamed blocks = blocks_streamed(segment, call);
    int64_t bytes = 0, own_block = call->kind == COLL_BCAST ? 0 : segment->rank - blocks.first;
    segment_publish(segment, call->signature, 0);
    TRY(await_sender(segment, call, call->root, room.bytes, &bytes));
    if (sends_by_message(segment, call->root))
        return segment_pass_messages(segment, call, call->root, call->root + 1);
    for (int64_t done = 0, length; done < bytes; done += length) {
        int64_t offset = own_block * bytes + done;
        const char *data = NULL;
        length = smaller(PIECE_BYTES - offset % PIECE_BYTES, bytes - done);
        if (offset >= HALF_BYTES && (done == 0 || offset % HALF_BYTES == 0))
            segment_advance(segment, offset / PIECE_BYTES);
        TRY(stream_read(segment, call, call->root, blocks.count * bytes, offset, &data));
        buffer_write(&room, done, data, length);
    }
    return OK;
}

static int64_t longest_block(const struct side *side, int count)
{
    int64_t longest = side->blocks ? 0 : side->count;
    for (int rank = 0; side->blocks && rank < count; rank++)
        longest = larger(longest, numbers_get(side->blocks->counts, rank));
    return longest * side->type->size;
}

// MPI_Gatherv's signature has no size, so the slot gets the block's. A block on a device goes as a message.
static NOINLINE status send_uneven(struct coll_segment *segment, const struct collective *call,
                                   const struct buffer *block)
{
    struct collective sized = *call;
    sized.signature = signature_with_bytes(call->signature, block->bytes);
    return buffer_is_on_device(block) ? segment_send_messages(segment, call, sized.signature)
                                      : stream_write(segment, &sized, block);
}

static status gather_piece(struct coll_segment *segment, const struct collective *call, int rank,
                           int64_t offset)
{
    const struct slot *slot = slot_of(segment, rank);
    struct buffer room = side_locate_block(&call->receive, rank);
    int64_t bytes = offset ? signature_bytes(slot->signature) : 0;
    const char *data = NULL;
    if (offset == 0)
        TRY(await_sender(segment, call, rank, room.bytes, &bytes));
    if (offset >= bytes || sends_by_message(segment, rank))
        return OK;
    TRY(stream_read(segment, call, rank, bytes, offset, &data));
    buffer_write(&room, offset, data, smaller(PIECE_BYTES, bytes - offset));
    return OK;
}

status stream_to_root(struct coll_segment *segment, const struct collective *call)
{
    struct buffer mine = side_locate(&call->send);
    if (segment->rank != call->root)
        return call->kind == COLL_GATHER ? stream_write(segment, call, &mine)
                                         : send_uneven(segment, call, &mine);
    segment_publish(segment, call->signature, 0);
    if (!call->in_place) {
        struct buffer own = side_locate_block(&call->receive, segment->rank);
        buffer_copy(&own, &mine);
    }
    int64_t longest = longest_block(&call->receive, segment->size);
    for (int64_t offset = 0; offset == 0 || offset < longest; offset += PIECE_BYTES) {
        for (int rank = 0; rank < segment->size; rank++)
            if (rank != segment->rank)
                TRY(gather_piece(segment, call, rank, offset));
        segment_advance(segment, offset / PIECE_BYTES + 1);
        // The messages must pass in the first round. A rank reuses its halves only once all others have moved
        // on, and those that send messages cannot until then.
        if (offset == 0 && call->kind == COLL_GATHERV)
            TRY(segment_pass_messages(segment, call, 0, segment->size));
    }
    return OK;
}

// ---- Everyone to everyone

// An allgather sends a rank's whole receive block, so a shorter send block is first copied into it.
static struct buffer fill_own_room(struct buffer room, struct buffer block)
{
    buffer_copy(&room, &block);
    return room;
}

// An alltoall, or an allgather in which one block serves everyone. The shared buffer leaves out a rank's
// block for itself, so two ranks that trade buffers each write the very lines that they have just read.
status exchange_at_once(struct coll_segment *segment, const struct collective *call)
{
    struct buffer out = side_buffer(&call->send), in = side_buffer(&call->receive);
    bool personal = call->kind == COLL_ALLTOALL;
    int own_block = personal ? segment->rank : 0;
    int64_t bytes = call->bytes, shared = personal ? (segment->size - 1) * bytes : bytes,
            before = own_block * bytes;
    if (unlikely(out.bytes < bytes))
        out = fill_own_room(side_block(&call->receive, segment->rank), out);
    bool in_slot = shared <= SLOT_DATA_BYTES;
    char *own = slot_of(segment, segment->rank)->data;
    if (!in_slot)
        TRY(segment_take_for_swap(segment, call, 0, shared, &own));
    share_bytes(segment, own, &out, 0, before);
    share_bytes(segment, own + before, &out, before + personal * bytes, shared - before);
    segment_publish_swap(segment, call);
    if (!call->in_place) {
        struct buffer from = side_block(&call->send, own_block),
                      to = side_block(&call->receive, segment->rank);
        buffer_copy(&to, &from);
    }
    TRY(segment_await_swap(segment, call));
    for (int rank = 0; rank < segment->size; rank++)
        if (rank != segment->rank)
            buffer_write(&in, rank * in.bytes,
                         (in_slot ? slot_of(segment, rank)->data : swapped_by(segment, rank, 0)) +
                             (own_block - (own_block > rank)) * bytes,
                         bytes);
    if (!in_slot)
        segment_end_swap(segment);
    return OK;
}

static int64_t bytes_in_round(const struct buffer *block, int64_t offset, int64_t round_bytes)
{
    return larger(0, smaller(round_bytes, block->bytes - offset));
}

static status write_round(struct coll_segment *segment, const struct collective *call,
                          const struct buffer *mine, const struct buffer *own_room, int64_t round)
{
    char *half = NULL;
    int64_t round_bytes = segment_swap_bytes(segment), offset = round * round_bytes,
            bytes = bytes_in_round(mine, offset, round_bytes);
    TRY(segment_take_for_swap(segment, call, round, bytes, &half));
    share_bytes(segment, half, mine, offset, bytes);
    if (!call->in_place)
        buffer_write(own_room, offset, half, bytes);
    return OK;
}

// Blocks on a device go as messages, since only those can be copied straight from device to device.
status allgather_in_rounds(struct coll_segment *segment, const struct collective *call)
{
    struct buffer mine = side_locate(&call->send),
                  own_room = side_locate_block(&call->receive, segment->rank);
    bool by_message = buffer_is_on_device(&mine) || buffer_is_on_device(&own_room);
    if (unlikely(mine.bytes < own_room.bytes) && !by_message)
        mine = fill_own_room(own_room, mine);
    int64_t longest = by_message ? 0 : own_room.bytes, round_bytes = segment_swap_bytes(segment);
    for (int64_t round = 0, offset = 0; round == 0 || offset < longest; round++, offset += round_bytes) {
        if (likely(!by_message))
            TRY(write_round(segment, call, &mine, &own_room, round));
        if (unlikely(by_message) && round == 0) {
            segment_publish(segment, call->signature, BY_MESSAGE);
            TRY(segment_await_swap(segment, call));
        } else {
            TRY(segment_meet(segment, call, round + 1));
        }
        for (int rank = 0; rank < segment->size; rank++) {
            if (rank == segment->rank || sends_by_message(segment, rank))
                continue;
            struct buffer room = side_locate_block(&call->receive, rank);
            buffer_write(&room, offset, swapped_by(segment, rank, round),
                         bytes_in_round(&room, offset, round_bytes));
            longest = larger(longest, room.bytes);
        }
        segment_end_swap(segment);
    }
    return segment_pass_messages(segment, call, 0, segment->size);
}
