// Reductions and the barrier in an arena. They read the other ranks' data where it lies, in a fixed order,
// so every rank and every run gets the same bits.
#include "coll/run.h"
#include "coll/scratch.h"
#include "coll/shm/paths.h"
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

// Up to this many bytes from all ranks together, one rank reduces faster alone than by sharing the work.
// Where only a root needs the result, it pays for longer. It pays longest on a crowded host, where each step
// of shared work waits for a round of context switches.
enum { REDUCE_ALONE_BYTES = 16 << 10, ROOT_REDUCES_BYTES = 64 << 10, CROWDED_ROOT_REDUCES_BYTES = 2 << 20 };

static status reduce_at_root(struct arena *arena, const struct collective *call,
                             const struct reduction *reduction)
{
    if (arena->rank != call->root) {
        struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
        stream_write(arena, call, &mine);
        return OK;
    }
    arena_post(arena, call->signature, 0);
    TRY(arena_await_everyone(arena, call));
    for (int64_t offset = 0; offset < call->bytes; offset += PIECE_BYTES) {
        // In place, the result would overwrite the root's own data before its turn.
        _Alignas(CACHE_LINE) char partial[PIECE_BYTES];
        const char *sum = NULL;
        for (int rank = 0; rank < arena->size; rank++) {
            const char *next = rank == arena->rank ? reduction->in + offset
                                                   : stream_at(arena, call, rank, call->bytes, offset);
            char *out = rank == arena->size - 1 ? reduction->out + offset : partial;
            if (sum)
                reduction_apply(reduction, out, sum, next, smaller(PIECE_BYTES, call->bytes - offset));
            sum = sum ? out : next;
        }
        arena_advance(arena, offset / PIECE_BYTES + 1);
    }
    return OK;
}

// Each rank adds up those before it by itself, so none waits for a rank that had to wait in turn.
static status scan_short(struct arena *arena, const struct collective *call,
                         const struct reduction *reduction)
{
    copy_short(post_of(arena, arena->rank)->data, reduction->in, (size_t)call->bytes);
    arena_post(arena, call->signature, 0);
    TRY(arena_await_agreement(arena, call, 0, arena->rank));
    int operands = arena->rank + (call->kind == COLL_SCAN);
    if (operands > 0)
        copy_short(reduction->out, post_of(arena, 0)->data, (size_t)call->bytes);
    for (int rank = 1; rank < operands; rank++)
        reduction_apply(reduction, reduction->out, reduction->out, post_of(arena, rank)->data, call->bytes);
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
        TRY(arena_await_agreement(arena, call, child, child + 1));
        if (bytes > 0)
            reduction_apply(reduction, sum, sum, post_of(arena, child)->data, (int64_t)bytes);
    }
    if (arena->rank == 0 && arena_spans_hosts(arena))
        TRY(run_among_hosts(call, 1, sum, (int64_t)bytes));
    copy_short(own->data, sum, bytes);
    arena_post(arena, call->signature, 0);
    TRY(arena_await_agreement(arena, call, 0, 1));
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
    TRY(arena_await_everyone(arena, call));
    const char *sum = post_of(arena, 0)->data;
    for (int rank = 1; call->bytes > 0 && rank < arena->size; rank++, sum = reduction->out)
        reduction_apply(reduction, reduction->out, sum, post_of(arena, rank)->data, call->bytes);
    return OK;
}

status shm_barrier(struct arena *arena, const struct collective *call)
{
    if (arena->children)
        return allreduce_by_tree(arena, call, NULL);
    arena_post(arena, call->signature, 0);
    return arena_await_everyone(arena, call);
}

// In the symmetric collectives, all ranks fill a half and then read one another's. This tells them that
// this rank's half is full, and waits for theirs.
static status swap_halves(struct arena *arena, const struct collective *call, int64_t step)
{
    if (step > 1) {
        arena_meet(arena, call, step);
        return OK;
    }
    arena_post(arena, call->signature, arena->half ^ 1);
    return arena_await_everyone(arena, call);
}

// Reduces the same range of all ranks' halves into `out`. This rank's own operand is `own`.
static void reduce_halves(const struct arena *arena, const struct reduction *reduction, int64_t round,
                          int64_t start, int64_t bytes, const char *own, char *out)
{
    const char *sum = arena->rank == 0 ? own : swapped_by(arena, 0, round) + start;
    for (int rank = 1; rank < arena->size; rank++, sum = out)
        reduction_apply(reduction, out, sum,
                        rank == arena->rank ? own : swapped_by(arena, rank, round) + start, bytes);
}

// Every rank reduces everything: one wait a round, and for two ranks no more traffic than sharing the work.
static status allreduce_alone(struct arena *arena, const struct collective *call,
                              const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    int64_t round_bytes = arena_swap_bytes(arena);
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

// Each rank reduces its share into the gap that it left in its own half, and all then collect the shares.
static status allreduce_in_shares(struct arena *arena, const struct collective *call,
                                  const struct reduction *reduction)
{
    struct buffer mine = buffer_of_bytes(reduction->in, call->bytes);
    for (int64_t round = 0, offset = 0; offset < call->bytes; round++, offset += HALF_BYTES) {
        int64_t bytes = smaller(HALF_BYTES, call->bytes - offset);
        int64_t start = part_start(bytes, arena->rank, arena->size),
                end = part_start(bytes, arena->rank + 1, arena->size);
        const char *in = reduction->in + offset;
        char *half = arena_take_half(arena, call, 2 * round + 3);
        share_bytes(arena, half, &mine, offset, start);
        share_bytes(arena, half + end, &mine, offset + end, bytes - end);
        TRY(swap_halves(arena, call, 2 * round + 1));
        reduce_halves(arena, reduction, round, start, end - start, in + start, half + start);
        TRY(swap_halves(arena, call, 2 * round + 2));
        for (int rank = 0; rank < arena->size; rank++) {
            int64_t from = part_start(bytes, rank, arena->size);
            long_copy(reduction->out + offset + from, half_of(arena, rank, round) + from,
                      (size_t)(part_start(bytes, rank + 1, arena->size) - from));
        }
    }
    return OK;
}

// From these sizes on, rings save more in copying than their steps cost beside what would run otherwise.
// Between hosts they give every rank the result, which a reduction to one root has no use for.
static bool suits_rings(const struct arena *arena, const struct collective *call)
{
    if (arena_spans_hosts(arena))
        return call->kind != COLL_REDUCE && call->bytes >= 32 << 10;
    int64_t least = call->kind == COLL_ALLREDUCE ? 256 << 10
                    : call->kind == COLL_REDUCE  ? 128 << 10
                                                 : 64 << 10;
    return arena->size > 2 && call->bytes >= least;
}

// The other ranks leave at once if their vectors fit in a half.
static bool suits_root(const struct arena *arena, const struct collective *call)
{
    if (call->kind != COLL_REDUCE || arena_spans_hosts(arena))
        return false;
    int64_t most = job.crowded ? CROWDED_ROOT_REDUCES_BYTES : ROOT_REDUCES_BYTES;
    return arena->size == 2 || (call->bytes <= HALF_BYTES && call->bytes * arena->size <= most);
}

typedef status reduction_path(struct arena *arena, const struct collective *call,
                              const struct reduction *reduction);

// NULL stands for a schedule.
static reduction_path *choose_path(const struct arena *arena, const struct collective *call)
{
    // The last rank of a scan reads all others, which takes too long where they are so many as to form a
    // tree.
    if (call->kind == COLL_SCAN || call->kind == COLL_EXSCAN)
        return !arena->children && call->bytes > 0 && call->bytes <= POST_DATA_BYTES ? scan_short : NULL;
    bool to_all = call->kind == COLL_ALLREDUCE;
    if (to_all && call->bytes <= POST_DATA_BYTES && (call->bytes > 0 || !arena_spans_hosts(arena)))
        return allreduce_short;
    if (suits_root(arena, call))
        return reduce_at_root;
    if (suits_rings(arena, call))
        return reduce_in_rings;
    if (!to_all || arena_spans_hosts(arena))
        return NULL;
    bool is_little = arena->size == 2 || call->bytes * arena->size <= REDUCE_ALONE_BYTES;
    return is_little ? allreduce_alone : allreduce_in_shares;
}

// Other ranks may hold the same elements in a row, so gaps must not send this one to a schedule.
static NOINLINE status reduce_packed(struct arena *arena, const struct collective *call, reduction_path *path,
                                     struct reduction reduction)
{
    struct datatype *type = call->send.type;
    struct buffer vector = buffer_locate(call->send.base, call->bytes / type->size, type);
    struct buffer result = side_locate(&call->receive), packed = buffer_of_bytes(NULL, call->bytes);
    TRY(scratch_take(packed.bytes, &packed.base));
    buffer_copy(&packed, &vector);
    reduction.in = reduction.out = packed.base;
    status error = path(arena, call, &reduction);
    if (!error)
        buffer_copy(&result, &packed);
    scratch_give_back(packed.base);
    return error;
}

status shm_reduce(struct arena *arena, const struct collective *call)
{
    const struct datatype *element = call->send.type->element;
    reduction_path *path = choose_path(arena, call);
    struct reduction reduction = {.kernel = path && element ? op_kernel(call->op, element) : NULL};
    if (!reduction.kernel || element->extent != element->size || CACHE_LINE % element->size != 0)
        return post_only(arena, call);
    reduction.element_bytes = element->size;
    if (unlikely(!call->send.type->contiguous) && call->bytes > 0)
        return reduce_packed(arena, call, path, reduction);
    reduction.in = side_buffer(&call->send).base;
    reduction.out = side_buffer(&call->receive).base;
    return path(arena, call, &reduction);
}
