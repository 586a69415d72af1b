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

status shm_scatter(struct arena *arena, const struct collective *call, int blocks, int own_block)
{
    struct buffer room = side_buffer(&call->receive);
    if (arena->rank == call->root) {
        struct buffer all = side_buffer(&call->send);
        if (arena->pair && p2p_is_quick_to_reach(comm_peer(call->comm, !arena->rank), &all)) {
            arena_post(arena, call->signature, BY_MESSAGE);
            return BY_SCHEDULE;
        }
        all.bytes *= blocks;
        stream_write(arena, call, &all);
        if (blocks > 1 && !call->in_place) {
            struct buffer own = side_block(&call->send, own_block);
            buffer_copy(&room, &own);
        }
        return OK;
    }
    int64_t bytes = 0;
    arena_post(arena, call->signature, 0);
    TRY(await_sender(arena, call, call->root, room.bytes, &bytes));
    if (post_of(arena, call->root)->half == BY_MESSAGE)
        return BY_SCHEDULE;
    for (int64_t done = 0, length; done < bytes; done += length) {
        int64_t offset = own_block * bytes + done;
        length = smaller(PIECE_BYTES - offset % PIECE_BYTES, bytes - done);
        if (offset >= HALF_BYTES && (done == 0 || offset % HALF_BYTES == 0))
            arena_advance(arena, offset / PIECE_BYTES);
        buffer_write(&room, done, stream_at(arena, call, call->root, blocks * bytes, offset), length);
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

// A rank's block for itself leaves no gap among the others, so two ranks that trade buffers each write the
// very lines that they have just read.
status shm_exchange(struct arena *arena, const struct collective *call, int blocks, int own_block)
{
    struct buffer out = side_buffer(&call->send), in = side_buffer(&call->receive);
    int64_t bytes = in.bytes;
    if (unlikely(out.bytes != bytes)) {
        arena_post(arena, signature_with_bytes(call->signature, SIZE_VARIES - arena->rank), 0);
        return BY_SCHEDULE;
    }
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
