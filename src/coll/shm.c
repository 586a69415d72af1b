// The collectives that run in a communicator's arena. Reductions read the other ranks' data where it lies,
// always in rank order, so every rank and every run gets the same bits.
#include "coll/shm.h"

#include "coll/shm_pair.h"
#include "comm/errhandler.h"

// A stream is one rank's data on its way to others, who read each piece as soon as it is written. Its steps
// count pieces.
enum { PIECE_BYTES = 16 << 10, PIECES_PER_HALF = HALF_BYTES / PIECE_BYTES };

// Up to this many bytes from all ranks together, one rank reduces faster alone than by sharing the work.
// Where only a root needs the result, it pays for longer.
enum { REDUCE_ALONE_BYTES = 16 << 10, ROOT_REDUCES_BYTES = 64 << 10 };

// A traded buffer must still be in the core's own cache when it is filled again.
enum { TRADED_ROUND_BYTES = 32 << 10 };

// What a path returns to send the call to a schedule after all.
static const status BY_SCHEDULE = -1;

static int64_t pieces_in(int64_t bytes)
{
    return (bytes + PIECE_BYTES - 1) / PIECE_BYTES;
}

static status post_only(struct arena *arena, const struct collective *call)
{
    arena_post(arena, call->signature, 0);
    return BY_SCHEDULE;
}

static status await_agreement(struct arena *arena, const struct collective *call, int first, int end)
{
    int differing = 0;
    TRY(arena_await_posts(arena, call, first, end, &differing));
    if (likely(differing == MPI_UNDEFINED))
        return OK;
    struct disagreement sides = arena_disagreement(arena, call, differing);
    return disagreement_error(&sides);
}

static status await_everyone(struct arena *arena, const struct collective *call)
{
    TRY(await_agreement(arena, call, 0, arena->size));
    arena_note_agreement(arena);
    return OK;
}

// ---- Streams

static void stream_write(struct arena *arena, const struct collective *call, const struct buffer *data)
{
    if (data->bytes <= POST_DATA_BYTES) {
        buffer_read(data, 0, post_of(arena, arena->rank)->data, data->bytes);
        arena_post(arena, call->signature, 0);
        return;
    }
    uint32_t first_half = arena->half;
    char *half = NULL;
    for (int64_t piece = 0, pieces = pieces_in(data->bytes); piece < pieces; piece++) {
        if (piece % PIECES_PER_HALF == 0)
            half = arena_take_half(arena, call, smaller(piece + PIECES_PER_HALF, pieces));
        int64_t offset = piece * PIECE_BYTES;
        copier_copy(&arena->copier, half + offset % HALF_BYTES, data, offset,
                    smaller(PIECE_BYTES, data->bytes - offset));
        if (piece == 0)
            arena_post(arena, call->signature, first_half);
        else
            arena_advance(arena, piece + 1);
    }
}

// The stream of `rank`, which has posted, from `offset` to the end of that piece.
static const char *stream_at(struct arena *arena, const struct collective *call, int rank, int64_t total,
                             int64_t offset)
{
    if (total <= POST_DATA_BYTES)
        return post_of(arena, rank)->data + offset;
    if (offset >= PIECE_BYTES)
        arena_await_rank(arena, call, rank, mark_at(arena, offset / PIECE_BYTES + 1));
    return half_of(arena, rank, offset / HALF_BYTES) + offset % HALF_BYTES;
}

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

// ---- From the root and to it

// A broadcast is a scatter of one block.
static status from_root(struct arena *arena, const struct collective *call, int blocks, int own_block)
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

static status gather(struct arena *arena, const struct collective *call)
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

// ---- Reductions

struct reduction {
    reduce_kernel *kernel;
    int64_t element_bytes;
    const char *in;
    char *out;
};

// The others go by schedule.
static bool is_plain_reduction(const struct collective *call, struct reduction *reduction)
{
    const struct datatype *type = call->send.type;
    reduction->kernel = type->contiguous ? op_kernel(call->op, type) : NULL;
    if (!reduction->kernel)
        return false;
    reduction->element_bytes = type->element->size;
    reduction->in = side_buffer(&call->send).base;
    reduction->out = side_buffer(&call->receive).base;
    return PIECE_BYTES % reduction->element_bytes == 0 && type->element->extent == reduction->element_bytes;
}

static void combine(const struct reduction *reduction, void *out, const void *left, const void *right,
                    int64_t bytes)
{
    reduction->kernel(out, left, right, bytes >> __builtin_ctzll((uint64_t)reduction->element_bytes));
}

static status reduce(struct arena *arena, const struct collective *call, const struct reduction *reduction)
{
    if (arena->size > 2 && call->bytes * arena->size > ROOT_REDUCES_BYTES)
        return post_only(arena, call);
    if (arena->rank != call->root) {
        struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
        stream_write(arena, call, &mine);
        return OK;
    }
    arena_post(arena, call->signature, 0);
    TRY(await_everyone(arena, call));
    for (int64_t offset = 0; offset < call->bytes; offset += PIECE_BYTES) {
        // In place, the result would overwrite the root's own data before its turn.
        _Alignas(CACHE_LINE) char partial[PIECE_BYTES];
        const char *sum = NULL;
        for (int rank = 0; rank < arena->size; rank++) {
            const char *next = rank == arena->rank ? reduction->in + offset
                                                   : stream_at(arena, call, rank, call->bytes, offset);
            char *out = rank == arena->size - 1 ? reduction->out + offset : partial;
            if (sum)
                combine(reduction, out, sum, next, smaller(PIECE_BYTES, call->bytes - offset));
            sum = sum ? out : next;
        }
        arena_advance(arena, offset / PIECE_BYTES + 1);
    }
    return OK;
}

// Rank 0's post has the result. All ranks read that line, but none writes it, so the caches hand it on.
// A barrier has no `reduction`.
static NOINLINE status allreduce_by_tree(struct arena *arena, const struct collective *call,
                                         const struct reduction *reduction)
{
    struct post *own = post_of(arena, arena->rank);
    _Alignas(CACHE_LINE) char sum[POST_DATA_BYTES];
    size_t bytes = reduction ? (size_t)call->bytes : 0;
    if (reduction)
        copy_short(sum, reduction->in, bytes);
    for (int i = 0; i < arena->child_count; i++)
        __builtin_prefetch(post_of(arena, arena->children[i]));
    for (int i = 0; i < arena->child_count; i++) {
        int child = arena->children[i];
        TRY(await_agreement(arena, call, child, child + 1));
        if (bytes > 0)
            combine(reduction, sum, sum, post_of(arena, child)->data, (int64_t)bytes);
    }
    copy_short(own->data, sum, bytes);
    arena_post(arena, call->signature, 0);
    TRY(await_agreement(arena, call, 0, 1));
    if (!reduction ||
        bytes > 0) // or else a rank may have passed the call by, and not waited for its children
        arena_note_agreement(arena);
    if (reduction)
        copy_short(reduction->out, post_of(arena, 0)->data, bytes);
    return OK;
}

static status allreduce_short(struct arena *arena, const struct collective *call,
                              const struct reduction *reduction)
{
    if (arena->children)
        return allreduce_by_tree(arena, call, reduction);
    copy_short(post_of(arena, arena->rank)->data, reduction->in, (size_t)call->bytes);
    arena_post(arena, call->signature, 0);
    TRY(await_everyone(arena, call));
    const char *sum = post_of(arena, 0)->data;
    for (int rank = 1; call->bytes > 0 && rank < arena->size; rank++, sum = reduction->out)
        combine(reduction, reduction->out, sum, post_of(arena, rank)->data, call->bytes);
    return OK;
}

static status barrier(struct arena *arena, const struct collective *call)
{
    if (arena->children)
        return allreduce_by_tree(arena, call, NULL);
    arena_post(arena, call->signature, 0);
    return await_everyone(arena, call);
}

// In the symmetric collectives, all ranks fill a half and then read one another's. This tells them that
// this rank's half is full, and waits for theirs.
static status swap_halves(struct arena *arena, const struct collective *call, int64_t step)
{
    if (step > 1) {
        arena_advance(arena, step);
        arena_await_all(arena, call, mark_at(arena, step));
        return OK;
    }
    arena_post(arena, call->signature, arena->half ^ 1);
    return await_everyone(arena, call);
}

// In pieces, so that the copier's trials are short and frequent.
static void share_bytes(struct arena *arena, char *to, const struct buffer *from, int64_t offset,
                        int64_t bytes)
{
    if (arena->traded)
        buffer_read(from, offset, to, bytes);
    for (int64_t done = 0; !arena->traded && done < bytes; done += PIECE_BYTES)
        copier_copy(&arena->copier, to + done, from, offset + done, smaller(PIECE_BYTES, bytes - done));
}

// Reduces the same range of all ranks' halves into `out`. This rank's own operand is `own`.
static void reduce_halves(const struct arena *arena, const struct reduction *reduction, int64_t round,
                          int64_t start, int64_t bytes, const char *own, char *out)
{
    const char *sum = arena->rank == 0 ? own : swapped_by(arena, 0, round) + start;
    for (int rank = 1; rank < arena->size; rank++, sum = out)
        combine(reduction, out, sum, rank == arena->rank ? own : swapped_by(arena, rank, round) + start,
                bytes);
}

// Every rank reduces everything: one wait a round, and for two ranks no more traffic than sharing the work.
static status allreduce_alone(struct arena *arena, const struct collective *call,
                              const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    int64_t round_bytes = arena->traded ? TRADED_ROUND_BYTES : HALF_BYTES;
    for (int64_t round = 0, offset = 0; offset < call->bytes; round++, offset += round_bytes) {
        int64_t bytes = smaller(round_bytes, call->bytes - offset);
        char *half = arena_take_for_swap(arena, call, round + 2);
        share_bytes(arena, half, &mine, offset, bytes);
        TRY(swap_halves(arena, call, round + 1));
        reduce_halves(arena, reduction, round, 0, bytes, arena->rank < 2 ? reduction->in + offset : half,
                      reduction->out + offset);
        arena_end_swap(arena);
    }
    return OK;
}

static int64_t share_start(const struct arena *arena, int64_t bytes, int rank)
{
    return smaller(round_up(bytes * rank / arena->size, CACHE_LINE), bytes);
}

// Each rank reduces its share into the gap that it left in its own half, and all then collect the shares.
static status allreduce_in_shares(struct arena *arena, const struct collective *call,
                                  const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    for (int64_t round = 0, offset = 0; offset < call->bytes; round++, offset += HALF_BYTES) {
        int64_t bytes = smaller(HALF_BYTES, call->bytes - offset);
        int64_t start = share_start(arena, bytes, arena->rank),
                end = share_start(arena, bytes, arena->rank + 1);
        const char *in = reduction->in + offset;
        char *half = arena_take_half(arena, call, 2 * round + 3);
        share_bytes(arena, half, &mine, offset, start);
        share_bytes(arena, half + end, &mine, offset + end, bytes - end);
        TRY(swap_halves(arena, call, 2 * round + 1));
        reduce_halves(arena, reduction, round, start, end - start, in + start, half + start);
        TRY(swap_halves(arena, call, 2 * round + 2));
        for (int rank = 0; rank < arena->size; rank++) {
            int64_t from = share_start(arena, bytes, rank);
            memcpy(reduction->out + offset + from, half_of(arena, rank, round) + from,
                   (size_t)(share_start(arena, bytes, rank + 1) - from));
        }
    }
    return OK;
}

static status allreduce(struct arena *arena, const struct collective *call, const struct reduction *reduction)
{
    if (call->bytes <= POST_DATA_BYTES)
        return allreduce_short(arena, call, reduction);
    if (arena->size == 2 || call->bytes * arena->size <= REDUCE_ALONE_BYTES)
        return allreduce_alone(arena, call, reduction);
    return allreduce_in_shares(arena, call, reduction);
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

// An allgather is an alltoall in which one block serves everyone. A rank's block for itself leaves no gap
// among the others, so two ranks that trade buffers each write the very lines that they have just read.
static status exchange(struct arena *arena, const struct collective *call, int blocks, int own_block)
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

// ---- Choosing

// A call with nothing to send and no room waits for nobody. Whoever expects more reads its post, and who sent
// more is found out later, which is good enough if that ends the job.
static bool may_pass_by(const struct collective *call)
{
    const unsigned kinds = 1U << COLL_BCAST | 1U << COLL_GATHER | 1U << COLL_SCATTER | 1U << COLL_ALLGATHER |
                           1U << COLL_ALLTOALL | 1U << COLL_REDUCE | 1U << COLL_ALLREDUCE |
                           1U << COLL_REDUCE_SCATTER_BLOCK;
    return kinds >> call->kind & 1 && call->form == FORM_BLOCKING && side_buffer(&call->send).bytes == 0 &&
           side_buffer(&call->receive).bytes == 0 && errhandler_is_fatal(&call->comm->object) &&
           !history_is_awaited(call);
}

static NOINLINE status run(struct arena *arena, const struct collective *call)
{
    if (call->bytes == 0 && may_pass_by(call)) {
        history_note_sparing(call);
        arena_post(arena, call->signature, PASSED_BY);
        return OK;
    }
    struct reduction reduction;
    switch (call->kind) {
    case COLL_BARRIER: return barrier(arena, call);
    case COLL_BCAST: return from_root(arena, call, 1, 0);
    case COLL_SCATTER: return from_root(arena, call, arena->size, arena->rank);
    case COLL_GATHER: return gather(arena, call);
    case COLL_ALLGATHER: return exchange(arena, call, 1, 0);
    case COLL_ALLTOALL: return exchange(arena, call, arena->size, arena->rank);
    case COLL_REDUCE:
        return is_plain_reduction(call, &reduction) ? reduce(arena, call, &reduction)
                                                    : post_only(arena, call);
    case COLL_ALLREDUCE:
        return is_plain_reduction(call, &reduction) ? allreduce(arena, call, &reduction)
                                                    : post_only(arena, call);
    default: return post_only(arena, call);
    }
}

bool coll_shm_touches_data(const struct collective *call)
{
    switch (call->kind) {
    case COLL_BCAST:
    case COLL_SCATTER:
    case COLL_GATHER: return true;
    case COLL_ALLGATHER:
    case COLL_ALLTOALL: return call->bytes <= HALF_BYTES;
    case COLL_REDUCE:
    case COLL_ALLREDUCE: return call->send.type->contiguous;
    default: return false;
    }
}

static COLD status give_up(struct arena *arena, const struct collective *call, status failure)
{
    arena->reported |= 1U << arena->call % POSTS;
    return history_give_up(call->comm, call->sequence, failure);
}

bool coll_shm_try(struct collective *call, status *result)
{
    struct arena *arena = arena_of(call);
    if (!arena)
        return false;
    arena_begin(arena, call);
    *result = arena->pair && pair_try(arena, call) ? OK : run(arena, call);
    if (unlikely(*result > 0))
        *result = give_up(arena, call, *result);
    arena_end(arena);
    if (*result == BY_SCHEDULE)
        return false;
    if (unlikely(arena->late_failure) && !*result) {
        *result = arena->late_failure;
        arena->late_failure = OK;
    }
    return true;
}
