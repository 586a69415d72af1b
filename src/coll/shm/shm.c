// Which path a call takes through its communicator's arena.
#include "coll/shm/shm.h"

#include "coll/shm/pair.h"
#include "coll/shm/paths.h"
#include "comm/errhandler.h"

static NOINLINE status run(struct arena *arena, const struct collective *call)
{
    if (arena_spans_hosts(arena) && call->kind != COLL_BARRIER && !kind_reduces(call->kind))
        return post_only(arena, call);
    switch (call->kind) {
    case COLL_BARRIER: return shm_barrier(arena, call);
    case COLL_BCAST:
    case COLL_SCATTER: return shm_from_root(arena, call);
    case COLL_GATHER: return shm_gather(arena, call);
    case COLL_ALLGATHER:
        return call->bytes <= HALF_BYTES ? shm_exchange(arena, call, 1, 0)
                                         : shm_allgather_in_rounds(arena, call);
    case COLL_ALLGATHERV:
        return call->bytes > 0 ? shm_allgather_in_rounds(arena, call) : post_only(arena, call);
    case COLL_ALLTOALL: return shm_exchange(arena, call, arena->size, arena->rank);
    case COLL_REDUCE:
    case COLL_ALLREDUCE:
    case COLL_REDUCE_SCATTER_BLOCK:
    case COLL_REDUCE_SCATTER:
    case COLL_SCAN:
    case COLL_EXSCAN: return shm_reduce(arena, call);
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
    case COLL_SCAN:
    case COLL_EXSCAN: return call->send.type->contiguous && call->bytes <= POST_DATA_BYTES;
    case COLL_REDUCE_SCATTER_BLOCK:
    case COLL_REDUCE_SCATTER: return call->send.type->contiguous && call->bytes > 0;
    default: return false;
    }
}

static COLD status give_up(struct arena *arena, const struct collective *call, status result)
{
    arena->must_fail = false;
    return history_give_up(call->comm, call->sequence, result > 0 ? result : history_failure(call));
}

bool coll_shm_try(struct collective *call, status *result)
{
    struct arena *arena = arena_of(call);
    if (!arena)
        return false;
    arena_begin(arena, call);
    *result = arena->pair && pair_try(arena, call) ? OK : run(arena, call);
    if (unlikely(*result > 0 || arena->must_fail))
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
