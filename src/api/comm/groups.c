#include "api/calls.h"
#include "api/comm/checks.h"
#include "base/memory.h"

status api_group_size(struct group *group, int *size)
{
    *size = group->size;
    return OK;
}

status api_group_rank(struct group *group, int *rank)
{
    *rank = group->rank;
    return OK;
}

status api_group_compare(struct group *group1, struct group *group2, int *result)
{
    *result = group_compare(group1, group2);
    return OK;
}

status api_group_translate_ranks(struct group *group1, int n, const int *ranks1, struct group *group2,
                                 int *ranks2)
{
    TRY(check_list(ranks1, n, "ranks"));
    TRY(check_list(ranks2, n, "results"));
    for (int i = 0; i < n; i++) {
        int rank = ranks1[i];
        if (rank != MPI_PROC_NULL)
            TRY(check_member("a rank", rank, group1->size));
        ranks2[i] = rank == MPI_PROC_NULL ? rank : group_rank_of(group2, group_process(group1, rank));
    }
    return OK;
}

status api_group_free(struct group **group)
{
    object_drop_handle(&(*group)->object);
    *group = NULL;
    return OK;
}

static status derive(const struct group *parent, const process_id *members, int count, struct group **group)
{
    *group = group_new(members, count);
    group_adopt(*group, parent->session);
    return OK;
}

// Lists the members of `from` that are in `filter`, or those that are not. Returns how many.
static int filter_members(const struct group *from, const struct group *filter, bool inside,
                          process_id *members)
{
    int count = 0;
    for (int rank = 0; rank < from->size; rank++)
        if ((group_rank_of(filter, group_process(from, rank)) != MPI_UNDEFINED) == inside)
            members[count++] = group_process(from, rank);
    return count;
}

status api_group_union(struct group *group1, struct group *group2, struct group **newgroup)
{
    SCOPED process_id *members =
        reallocate(group_list(group1), (size_t)group1->size + (size_t)group2->size, sizeof *members);
    int count = group1->size + filter_members(group2, group1, false, members + group1->size);
    return derive(group1->size ? group1 : group2, members, count, newgroup);
}

status api_group_intersection(struct group *group1, struct group *group2, struct group **newgroup)
{
    SCOPED process_id *members = allocate((size_t)group1->size * sizeof *members);
    return derive(group1, members, filter_members(group1, group2, true, members), newgroup);
}

status api_group_difference(struct group *group1, struct group *group2, struct group **newgroup)
{
    SCOPED process_id *members = allocate((size_t)group1->size * sizeof *members);
    return derive(group1, members, filter_members(group1, group2, false, members), newgroup);
}

// The ranks that a call names, each at most once.
struct rank_selection {
    const struct group *group;
    bool *named;         // by rank
    process_id *members; // in the order named
    int count;
};

static status select_rank(struct rank_selection *selection, int rank)
{
    TRY(check_member("a rank", rank, selection->group->size));
    if (selection->named[rank])
        return fail(MPI_ERR_RANK, "rank %d is named twice", rank);
    selection->named[rank] = true;
    selection->members[selection->count++] = group_process(selection->group, rank);
    return OK;
}

static status select_range(struct rank_selection *selection, const int range[3])
{
    int first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        return fail(MPI_ERR_ARG, "steps of %d do not lead from rank %d to rank %d", stride, first, last);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
        TRY(select_rank(selection, (int)rank));
    return OK;
}

enum selection_form { LIST_OF_RANKS, LIST_OF_RANGES };

static status select_group(const struct group *group, int n, const int *list, enum selection_form form,
                           bool include, struct group **newgroup)
{
    TRY(check_list(list, n, form == LIST_OF_RANKS ? "ranks" : "ranges"));
    SCOPED bool *named = allocate_zeroed((size_t)group->size, sizeof *named);
    SCOPED process_id *members = allocate((size_t)group->size * sizeof *members);
    struct rank_selection selection = {group, named, members, 0};
    for (ptrdiff_t i = 0; i < n; i++)
        TRY(form == LIST_OF_RANKS ? select_rank(&selection, list[i])
                                  : select_range(&selection, list + 3 * i));
    if (include)
        return derive(group, members, selection.count, newgroup);
    int count = 0;
    for (int rank = 0; rank < group->size; rank++)
        if (!named[rank])
            members[count++] = group_process(group, rank);
    return derive(group, members, count, newgroup);
}

status api_group_incl(struct group *group, int n, const int *ranks, struct group **newgroup)
{
    return select_group(group, n, ranks, LIST_OF_RANKS, true, newgroup);
}

status api_group_excl(struct group *group, int n, const int *ranks, struct group **newgroup)
{
    return select_group(group, n, ranks, LIST_OF_RANKS, false, newgroup);
}

status api_group_range_incl(struct group *group, int n, int ranges[][3], struct group **newgroup)
{
    return select_group(group, n, (const int *)ranges, LIST_OF_RANGES, true, newgroup);
}

status api_group_range_excl(struct group *group, int n, int ranges[][3], struct group **newgroup)
{
    return select_group(group, n, (const int *)ranges, LIST_OF_RANGES, false, newgroup);
}
