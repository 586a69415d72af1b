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

// move.c, for a communicator on one host. A short allgather is an exchange in which one block serves
// everyone.
status shm_from_root(struct arena *arena, const struct collective *call);
status shm_gather(struct arena *arena, const struct collective *call);
status shm_exchange(struct arena *arena, const struct collective *call, int blocks, int own_block);
status shm_allgather_in_rounds(struct arena *arena, const struct collective *call);

// reduce.c
status shm_barrier(struct arena *arena, const struct collective *call);
status shm_reduce(struct arena *arena, const struct collective *call);
