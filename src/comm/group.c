#include "comm/group.h"

#include "base/memory.h"
#include "base/sparse_array.h"
#include "comm/session.h"

// Up to this size, walking the list beats building an index.
enum { SHORT_LIST = 32 };

struct group group_empty = {PREDEFINED_OBJECT(OBJECT_GROUP, 0), .rank = MPI_UNDEFINED, .stride = 1,
                            .row_length = 1};

static void destroy(struct object *object)
{
    struct group *group = (struct group *)object;
    free(group->members);
    sparse_array_free(group->peers, (size_t)group->size, sizeof(struct peer *));
    free(group->hosts);
    free(group->by_process);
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
    group->row_length = (int)larger(size, 1);
    group->rank = group_rank_of(group, this_process());
    group->spans_jobs = process_job(first) != job.id;
    return group;
}

// The members of a new group: a list, or else a subset.
struct members {
    int size;
    process_id (*at)(const struct members *members, int rank);
    const process_id *list;
    const struct group *parent;
    rank_function *rank_at;
    const void *subject;
};

static process_id member_of_list(const struct members *members, int rank)
{
    return members->list[rank];
}

static process_id member_of_subset(const struct members *members, int rank)
{
    return group_process(members->parent, members->rank_at(members->subject, rank));
}

// group_rank_of needs rows that do not overlap, or else columns that do not.
static bool is_invertible(const struct group *rule)
{
    int64_t last_row = (rule->size - 1) / rule->row_length, last_column = rule->row_length - 1;
    return last_row == 0 ||
           (rule->stride > 0 && rule->row_stride > 0 &&
            (rule->row_stride > last_column * rule->stride || rule->stride > last_row * rule->row_stride));
}

// Equal members give equal rules, on which group_hash relies.
static bool find_rule(const struct members *members, struct group *rule)
{
    rule->first = members->at(members, 0);
    rule->stride = rule->size > 1 ? process_rank(members->at(members, 1)) - process_rank(rule->first) : 1;
    rule->row_length = rule->size;
    for (int rank = 1; rank < rule->size; rank++) {
        process_id member = members->at(members, rank);
        if (process_job(member) != process_job(rule->first))
            return false;
        if (member == group_process(rule, rank))
            continue;
        if (rule->row_length < rule->size)
            return false;
        rule->row_length = rank;
        rule->row_stride = process_rank(member) - process_rank(rule->first);
    }
    return is_invertible(rule);
}

static struct group *group_of_members(struct members members)
{
    if (members.size == 0)
        return &group_empty;
    struct group *group = object_new(OBJECT_GROUP, sizeof *group, destroy);
    group->size = members.size;
    if (find_rule(&members, group)) {
        group->rank = group_rank_of(group, this_process());
        group->spans_jobs = process_job(group->first) != job.id;
        return group;
    }
    group->members = allocate((size_t)group->size * sizeof *group->members);
    for (int rank = 0; rank < group->size; rank++) {
        group->members[rank] = members.at(&members, rank);
        group->spans_jobs |= process_job(group->members[rank]) != job.id;
    }
    group->rank = walk_to(group, this_process());
    return group;
}

struct group *group_new(const process_id *members, int size)
{
    return group_of_members((struct members){size, member_of_list, .list = members});
}

struct group *group_new_subset(const struct group *parent, int size, rank_function *rank_at,
                               const void *subject)
{
    return group_of_members((struct members){size, member_of_subset, NULL, parent, rank_at, subject});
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

static int compare_processes(const void *left, const void *right, void *members)
{
    process_id a = ((process_id *)members)[*(const int *)left],
               b = ((process_id *)members)[*(const int *)right];
    return (a > b) - (a < b);
}

// Threads of different workers may share a group.
static const int *ranks_by_process(struct group *group)
{
    int *known = __atomic_load_n(&group->by_process, __ATOMIC_ACQUIRE);
    if (known)
        return known;
    int *ranks = allocate((size_t)group->size * sizeof *ranks);
    for (int rank = 0; rank < group->size; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, (size_t)group->size, sizeof *ranks, compare_processes, group->members);
    if (__atomic_compare_exchange_n(&group->by_process, &known, ranks, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return ranks;
    free(ranks);
    return known;
}

// Both guess functions return the only rank that the process could have. The caller checks that it does.
static int64_t guess_from_list(const struct group *group, process_id process)
{
    const int *ranks = ranks_by_process((struct group *)group);
    int low = 0, high = group->size;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(group->members[ranks[middle]] <= process ? &low : &high) = middle;
    }
    return ranks[low];
}

static int64_t guess_from_rule(const struct group *group, process_id process)
{
    int64_t distance = process_rank(process) - process_rank(group->first);
    if (group->row_stride == 0)
        return distance / group->stride;
    if (group->row_stride > group->stride)
        return distance / group->row_stride * group->row_length +
               distance % group->row_stride / group->stride;
    return distance % group->stride / group->row_stride * group->row_length + distance / group->stride;
}

int group_rank_of(const struct group *group, process_id process)
{
    if (group->members && group->size <= SHORT_LIST)
        return walk_to(group, process);
    int64_t rank = (group->members ? guess_from_list : guess_from_rule)(group, process);
    bool is_member = rank >= 0 && rank < group->size && group_process(group, (int)rank) == process;
    return is_member ? (int)rank : MPI_UNDEFINED;
}

uint64_t group_hash(const struct group *group)
{
    uint64_t hash = hash_mix(hash_mix((uint64_t)group->size, group->first), (uint64_t)group->stride);
    hash = hash_mix(hash, (uint64_t)group->row_length << 32 | (uint32_t)group->row_stride);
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
