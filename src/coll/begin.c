#include "coll/begin.h"

#include "base/memory.h"
#include "coll/shm/arena.h"
#include "comm/errhandler.h"

status check_own_block(const struct collective *call)
{
    struct comm *comm = call->comm;
    if (comm_is_inter(comm) || call->in_place || (call->root != NO_ROOT && call->root != comm->rank))
        return OK;
    int64_t sent = side_block(&call->send, comm->rank).bytes,
            room = side_block(&call->receive, comm->rank).bytes;
    if (likely(sent == room))
        return OK;
    status error = disagreement_on_receipt(
        &(struct disagreement){.comm = comm,
                               .sequence = call->sequence,
                               .rank = comm->rank,
                               .mine = signature_with_bytes(call->signature, room),
                               .theirs = signature_with_bytes(call->signature, sent)});
    if (error)
        return history_give_up(comm, call->sequence, error);
    *marks_of(call->comm, call->sequence) |= MARK_UNEQUAL;
    return OK;
}

// The others may be making the arena, which takes every rank, or be waiting in it for this one to pass.
status fail_to_begin(const struct collective *call, status error)
{
    if (call->form >= FORM_NONBLOCKING || comm_is_inter(call->comm) ||
        errhandler_is_fatal(&call->comm->object))
        return error;
    struct arena *arena = arena_of(call);
    if (arena) {
        arena_begin(arena, call);
        arena_end(arena);
    }
    return error;
}

int64_t *blocks_in_a_row(struct blocks *blocks, struct numbers counts, int count)
{
    int64_t *starts = allocate(((size_t)count + 1) * sizeof *starts);
    starts[0] = 0;
    for (int i = 0; i < count; i++)
        if (__builtin_add_overflow(starts[i], numbers_get(counts, i), &starts[i + 1]))
            starts[i + 1] = INT64_MAX;
    *blocks = (struct blocks){.counts = counts, .displacements = {starts, true}};
    return starts;
}
