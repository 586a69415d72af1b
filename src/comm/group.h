// An ordered set of processes. Groups never change once made.
#pragma once

#include "base/object.h"
#include "transport/peer.h"

struct group {
    struct object object;
    int size;
    int rank; // of this process, or MPI_UNDEFINED
    // Members are first, first + stride, ... unless `members` lists them.
    process_id first;
    int stride;
    process_id *members;
    struct peer **peers; // by rank, each NULL until first used; the array exists once a communicator needs it
};
INTERNAL struct group group_empty;

static inline process_id group_member(const struct group *group, int rank)
{
    return group->members ? group->members[rank] : group->first + (process_id)((int64_t)rank * group->stride);
}

// Compresses or copies the list.
struct group *group_new(const process_id *members, int size);

// MPI_UNDEFINED for a process that is no member.
int group_rank_of(const struct group *group, process_id process);
