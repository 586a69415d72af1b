// The collectives that only move data, among the ranks of one host.
#include "coll/shm/paths.h"
#include "coll/shm/stream.h"

// ---- From the root and to it

// Waits for a sender's post, and gives the size of the block that it sends.
static status await_sender(struct arena *arena, const struct collective *call, int rank, int64_t room,
                           int64_t *bytes)
{
    int differing = 0;
    TRY(arena_await_posts(arena, call, rank, rank + 1, &differing));
    *bytes = signature_bytes(post_of(arena, rank)->signature);
    if (likely(differing == MPI_UNDEFINED && *bytes == room))
        return OK;
    struct disagreement sides = arena_disagreement(arena, call, rank);
    sides.mine = signature_with_bytes(sides.mine, room);
    return signatures_equal(sides.mine, sides.theirs) ? OK : disagreement_on_receipt(&sides);
}

// Several receivers that each read a long block of their own are faster than one root that writes them all.
static bool is_better_sent(const struct arena *arena, const struct collective *call,
                           const struct buffer *block)
{
    if (arena->pair)
        return p2p_is_quick_to_reach(comm_peer(call->comm, !arena->rank), block);
    return call->kind == COLL_SCATTER && arena->size > 2 && block->bytes > EAGER_BYTES_MAX && !block->layout;
}

// The blocks of a stream. A scatter leaves the root's own out where that makes no gap.
struct streamed {
    int first, count;
};

static struct streamed blocks_streamed(const struct arena *arena, const struct collective *call)
{
    if (call->kind == COLL_BCAST)
        return (struct streamed){0, 1};
    return (struct streamed){call->root == 0,
                             arena->size - (call->root == 0 || call->root == arena->size - 1)};
}

static status send_from_root(struct arena *arena, const struct collective *call)
{
    struct streamed blocks = blocks_streamed(arena, call);
    struct buffer all = side_block(&call->send, blocks.first);
    if (is_better_sent(arena, call, &all)) {
        arena_post(arena, call->signature, BY_MESSAGE);
        return BY_SCHEDULE;
    }
    all.bytes *= blocks.count;
    stream_write(arena, call, &all);
    if (call->kind == COLL_SCATTER && !call->in_place) {
        struct buffer own = side_block(&call->send, arena->rank), room = side_buffer(&call->receive);
        buffer_copy(&room, &own);
    }
    return OK;
}

status shm_from_root(struct arena *arena, const struct collective *call)
{
    if (arena->rank == call->root)
        return send_from_root(arena, call);
    struct buffer room = side_buffer(&call->receive);
    struct streamed blocks = blocks_streamed(arena, call);
    int64_t bytes = 0, own_block = call->kind == COLL_BCAST ? 0 : arena->rank - blocks.first;
    arena_post(arena, call->signature, 0);
    TRY(await_sender(arena, call, call->root, room.bytes, &bytes));
    if (post_of(arena, call->root)->half == BY_MESSAGE)
        return BY_SCHEDULE;
    for (int64_t done = 0, length; done < bytes; done += length) {
        int64_t offset = own_block * bytes + done;
        length = smaller(PIECE_BYTES - offset % PIECE_BYTES, bytes - done);
        if (offset >= HALF_BYTES && (done == 0 || offset % HALF_BYTES == 0))
            arena_advance(arena, offset / PIECE_BYTES);
        buffer_write(&room, done, stream_at(arena, call, call->root, blocks.count * bytes, offset), length);
    }
    return OK;
}

status shm_gather(struct arena *arena, const struct collective *call)
{
    struct buffer mine = side_buffer(&call->send);
    if (arena->rank != call->root) {
        stream_write(arena, call, &mine);
        return OK;
    }
    arena_post(arena, call->signature, 0);
    if (!call->in_place) {
        struct buffer own = side_block(&call->receive, arena->rank);
        buffer_copy(&own, &mine);
    }
    int64_t room_bytes = side_buffer(&call->receive).bytes;
    for (int64_t offset = 0; offset == 0 || offset < room_bytes; offset += PIECE_BYTES) {
        for (int rank = 0; rank < arena->size; rank++) {
            if (rank == arena->rank)
                continue;
            int64_t bytes = offset ? signature_bytes(post_of(arena, rank)->signature) : 0;
            if (offset == 0)
                TRY(await_sender(arena, call, rank, room_bytes, &bytes));
            struct buffer room = side_block(&call->receive, rank);
            if (offset < bytes)
                buffer_write(&room, offset, stream_at(arena, call, rank, bytes, offset),
                             smaller(PIECE_BYTES, bytes - offset));
        }
        arena_advance(arena, offset / PIECE_BYTES + 1);
    }
    return OK;
}

// ---- Everyone to everyone

// Waits for all posts of an exchange. If only sizes differ, all ranks see that, and a schedule sorts out who
// had too little room or too much, unless a rank has already left.
static status await_exchange(struct arena *arena, const struct collective *call)
{
    int differing = 0;
    TRY(arena_await_posts(arena, call, 0, arena->size, &differing));
    if (likely(differing == MPI_UNDEFINED)) {
        arena_note_agreement(arena);
        return OK;
    }
    while (differing != MPI_UNDEFINED) {
        struct disagreement sides = arena_disagreement(arena, call, differing);
        if (!signatures_equal_but_for_size(sides.mine, sides.theirs) ||
            post_of(arena, differing)->half == PASSED_BY)
            return disagreement_error(&sides);
        TRY(arena_await_posts(arena, call, differing + 1, arena->size, &differing));
    }
    return BY_SCHEDULE;
}

// By posting a size that no other rank can have.
static COLD status send_everyone_to_schedule(struct arena *arena, const struct collective *call)
{
    arena_post(arena, signature_with_bytes(call->signature, SIZE_VARIES - arena->rank), 0);
    return BY_SCHEDULE;
}

// A rank's block for itself leaves no gap among the others, so two ranks that trade buffers each write the
// very lines that they have just read.
status shm_exchange(struct arena *arena, const struct collective *call, int blocks, int own_block)
{
    struct buffer out = side_buffer(&call->send), in = side_buffer(&call->receive);
    int64_t bytes = in.bytes;
    if (unlikely(out.bytes != bytes))
        return send_everyone_to_schedule(arena, call);
    bool personal = blocks > 1;
    int64_t shared = (blocks - personal) * bytes;
    if (shared > HALF_BYTES)
        return post_only(arena, call);
    bool in_post = shared <= POST_DATA_BYTES;
    char *own = in_post ? post_of(arena, arena->rank)->data : arena_take_for_swap(arena, call, 1);
    int64_t before = own_block * bytes;
    share_bytes(arena, own, &out, 0, before);
    share_bytes(arena, own + before, &out, before + personal * bytes, shared - before);
    arena_post(arena, call->signature, arena->half ^ 1);
    if (!call->in_place) {
        struct buffer from = side_block(&call->send, own_block), to = side_block(&call->receive, arena->rank);
        buffer_copy(&to, &from);
    }
    TRY(await_exchange(arena, call));
    for (int rank = 0; rank < arena->size; rank++)
        if (rank != arena->rank)
            buffer_write(&in, rank * bytes,
                         (in_post ? post_of(arena, rank)->data : swapped_by(arena, rank, 0)) +
                             (own_block - (own_block > rank)) * bytes,
                         bytes);
    if (!in_post)
        arena_end_swap(arena);
    return OK;
}

static int64_t longest_block(const struct side *side, int count)
{
    int64_t longest = side->blocks ? 0 : side->count;
    for (int rank = 0; side->blocks && rank < count; rank++)
        longest = larger(longest, numbers_get(side->blocks->counts, rank));
    return longest * side->type->size;
}

static int64_t bytes_in_round(const struct buffer *block, int64_t offset, int64_t round_bytes)
{
    return larger(0, smaller(round_bytes, block->bytes - offset));
}

// Devices pass blocks straight to one another, which only messages can do.
status shm_allgather_in_rounds(struct arena *arena, const struct collective *call)
{
    struct buffer mine = side_locate(&call->send), own_room = side_locate_block(&call->receive, arena->rank);
    if (unlikely(mine.bytes != own_room.bytes || buffer_is_on_device(&mine) ||
                 buffer_is_on_device(&own_room)))
        return send_everyone_to_schedule(arena, call);
    int64_t longest = longest_block(&call->receive, arena->size), round_bytes = arena_swap_bytes(arena);
    for (int64_t round = 0, offset = 0; offset < longest; round++, offset += round_bytes) {
        char *half = arena_take_for_swap(arena, call, round + 2);
        int64_t bytes = bytes_in_round(&mine, offset, round_bytes);
        share_bytes(arena, half, &mine, offset, bytes);
        if (!call->in_place)
            buffer_write(&own_room, offset, half, bytes);
        if (round == 0) {
            arena_post(arena, call->signature, arena->half ^ 1);
            TRY(await_exchange(arena, call));
        } else {
            arena_meet(arena, call, round + 1);
        }
        for (int rank = 0; rank < arena->size; rank++) {
            struct buffer room = side_locate_block(&call->receive, rank);
            if (rank != arena->rank)
                buffer_write(&room, offset, swapped_by(arena, rank, round),
                             bytes_in_round(&room, offset, round_bytes));
        }
        arena_end_swap(arena);
    }
    return OK;
}
