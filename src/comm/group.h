// An ordered set of processes. Groups never change once made.
//
// A group takes no memory for its members if they lie in evenly spaced rows of evenly spaced ranks, as those
// of a grid's line, plane or transpose do. The last row may be short.
//
//   first = 2, stride = 1, row_length = 3, row_stride = 8:    2 3 4   10 11 12   18 19
#pragma once

#include "base/map.h"
#include "base/object.h"
#include "transport/peer.h"

struct group {
    struct object object;
    int size;
    int rank; // of this process, or MPI_UNDEFINED
    // The rule pictured above, used unless `members` lists the processes.
    process_id first;
    int stride, row_length, row_stride;
    process_id *members;
    bool spans_jobs; // some member belongs to another job than this process
    // Per-rank tables are kept here, so that the communicators of one group share them.
    struct peer **peers; // by rank, each NULL until first used; a sparse array, once a communicator needs it
    struct hosts *hosts; // one allocation, which the first collective that needs it makes
    int *by_process;     // ranks sorted by process, made by the first search of `members`
    struct session *session; // that it derives from, or NULL in the world model
};
INTERNAL struct group group_empty;

static inline process_id group_process(const struct group *group, int rank)
{
    if (group->members)
        return group->members[rank];
    int row = likely(rank < group->row_length) ? 0 : rank / group->row_length;
    int64_t column = rank - row * group->row_length;
    return group->first + (process_id)((int64_t)row * group->row_stride + column * group->stride);
}

static inline process_id this_process(void)
{
    return process_in_job(job.id, job.rank);
}

// These give a group with one handle. They keep a list only where no rule fits.
struct group *group_new(const process_id *members, int size);
struct group *group_new_range(process_id first, int stride, int size);

// Rank `i` of the subset is rank `rank_at(subject, i)` of the parent.
typedef int rank_function(const void *subject, int index);
struct group *group_new_subset(const struct group *parent, int size, rank_function *rank_at,
                               const void *subject);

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
