#include "comm/group.h"

#include "base/memory.h"
#include "comm/session.h"

// Up to this size, walking the list beats building an index.
enum { SHORT_LIST = 32 };

struct group group_empty = {PREDEFINED_OBJECT(OBJECT_GROUP, 0), .rank = MPI_UNDEFINED, .stride = 1};

static void destroy(struct object *object)
{
    struct group *group = (struct group *)object;
    free(group->members);
    free(group->peers);
    free(group->hosts);
    map_clear(&group->ranks);
    if (group->session)
        object_release(&group->session->object);
}

static int walk_to(const struct group *group, process_id process)
{
    for (int rank = 0; rank < group->size; rank++)
        if (group->members[rank] == process)
            return rank;
    return MPI_UNDEFINED;
}

struct group *group_new_range(process_id first, int stride, int size)
{
    struct group *group = object_new(OBJECT_GROUP, sizeof *group, destroy);
    group->first = first;
    group->stride = stride;
    group->size = size;
    group->rank = group_rank_of(group, this_process());
    group->spans_jobs = process_job(first) != job.id;
    return group;
}

// 0 unless the members are evenly spaced ranks of one job.
static int stride_of(const process_id *members, int size)
{
    if (size == 1)
        return 1;
    if (process_job(members[0]) != process_job(members[size - 1]))
        return 0;
    for (int i = 2; i < size; i++)
        if (members[i] - members[i - 1] != members[1] - members[0])
            return 0;
    return process_rank(members[1]) - process_rank(members[0]);
}

struct group *group_new(const process_id *members, int size)
{
    if (size == 0)
        return &group_empty;
    int stride = stride_of(members, size);
    if (stride)
        return group_new_range(members[0], stride, size);
    struct group *group = object_new(OBJECT_GROUP, sizeof *group, destroy);
    group->size = size;
    group->members = duplicate(members, (size_t)size * sizeof *members);
    group->rank = walk_to(group, this_process());
    for (int rank = 0; rank < size; rank++)
        group->spans_jobs |= process_job(members[rank]) != job.id;
    return group;
}

process_id *group_list(const struct group *group)
{
    process_id *members = allocate((size_t)group->size * sizeof *members);
    for (int rank = 0; rank < group->size; rank++)
        members[rank] = group_process(group, rank);
    return members;
}

void group_adopt(struct group *group, struct session *session)
{
    if (session && !group->session && group != &group_empty) {
        group->session = session;
        object_retain(&session->object);
    }
}

static int look_up(struct group *group, process_id process)
{
    if (group->ranks.count == 0)
        for (int rank = 0; rank < group->size; rank++)
            map_put(&group->ranks, group->members[rank], &group->members[rank]);
    const process_id *place = map_get(&group->ranks, process);
    return place ? (int)(place - group->members) : MPI_UNDEFINED;
}

int group_rank_of(const struct group *group, process_id process)
{
    if (group->members)
        return group->size <= SHORT_LIST ? walk_to(group, process) : look_up((struct group *)group, process);
    if (process_job(process) != process_job(group->first))
        return MPI_UNDEFINED;
    int distance = process_rank(process) - process_rank(group->first);
    int rank = distance / group->stride;
    return distance % group->stride == 0 && rank >= 0 && rank < group->size ? rank : MPI_UNDEFINED;
}

uint64_t group_hash(const struct group *group)
{
    uint64_t hash = hash_mix(hash_mix((uint64_t)group->size, group->first), (uint64_t)group->stride);
    for (int rank = 0; group->members && rank < group->size; rank++)
        hash = hash_mix(hash, group->members[rank]);
    return hash;
}

int group_overlap(const struct group *a, const struct group *b)
{
    int common = 0;
    for (int rank = 0; rank < a->size; rank++)
        common += group_rank_of(b, group_process(a, rank)) != MPI_UNDEFINED;
    return common;
}

int group_compare(const struct group *a, const struct group *b)
{
    if (a->size != b->size)
        return MPI_UNEQUAL;
    for (int rank = 0; a != b && rank < a->size; rank++)
        if (group_process(a, rank) != group_process(b, rank))
            return group_overlap(a, b) == a->size ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_IDENT;
}
