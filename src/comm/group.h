// An ordered set of processes. Groups never change once made.
#pragma once

#include "base/map.h"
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
    bool spans_jobs; // some member belongs to another job than this process
    // Per-rank tables are kept here, so that the communicators of one group share them.
    struct peer **peers; // by rank, each NULL until first used; the array exists once a communicator needs it
    struct hosts *hosts; // one allocation, which the first collective that needs it makes
    struct map ranks;    // from a listed member to its place in `members`; filled by the first search
    struct session *session; // that it derives from, or NULL in the world model
};
INTERNAL struct group group_empty;

static inline process_id group_process(const struct group *group, int rank)
{
    return group->members ? group->members[rank] : group->first + (process_id)((int64_t)rank * group->stride);
}

static inline process_id this_process(void)
{
    return process_in_job(job.id, job.rank);
}

// Both give a group with one handle. A list is compressed or copied.
struct group *group_new(const process_id *members, int size);
struct group *group_new_range(process_id first, int stride, int size);

// The caller frees the list.
process_id *group_list(const struct group *group);

// Sets the group's session, unless it has one or is the empty group.
void group_adopt(struct group *group, struct session *session);

// Equal for equal groups, in every process.
uint64_t group_hash(const struct group *group);

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int group_compare(const struct group *a, const struct group *b);

// How many members of `a` are in `b`.
int group_overlap(const struct group *a, const struct group *b);

// MPI_UNDEFINED for a process that is not a member.
int group_rank_of(const struct group *group, process_id process);
