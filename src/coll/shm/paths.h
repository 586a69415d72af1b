// The collectives that run in an arena. Each posts once, unless it fails first.
#pragma once

#include "coll/shm/arena.h"

// What a path returns to send the call to a schedule after all.
static const status BY_SCHEDULE = -1;

static inline status post_only(struct arena *arena, const struct collective *call)
{
    arena_post(arena, call->signature, 0);
    return BY_SCHEDULE;
}

// move.c, for a communicator on one host. A broadcast is a scatter of one block, and an allgather is an
// alltoall in which one block serves everyone.
status shm_scatter(struct arena *arena, const struct collective *call, int blocks, int own_block);
status shm_gather(struct arena *arena, const struct collective *call);
status shm_exchange(struct arena *arena, const struct collective *call, int blocks, int own_block);

// reduce.c
status shm_barrier(struct arena *arena, const struct collective *call);
status shm_reduce(struct arena *arena, const struct collective *call);
