// Groups larger than a test job can be, with members of several jobs.
#include "comm/group.h"

#include <assert.h>

enum { SIZE = 200000, PRIME_STEP = 7919 };
static process_id members[SIZE];

static void expect_members(const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        assert(group_process(group, rank) == members[rank]);
        assert(group_rank_of(group, members[rank]) == rank);
    }
    assert(group_rank_of(group, process_in_job(99, 0)) == MPI_UNDEFINED);
}

static void evenly_spaced_members_are_not_stored(void)
{
    for (int i = 0; i < SIZE; i++)
        members[i] = process_in_job(1, 3 * (SIZE - i));
    struct group *group = group_new(members, SIZE);
    assert(!group->members);
    expect_members(group);
    assert(group_rank_of(group, process_in_job(1, 4)) == MPI_UNDEFINED);
    assert(group_rank_of(group, process_in_job(1, 0)) == MPI_UNDEFINED);
    assert(group_hash(group) == group_hash(group_new_range(members[0], -3, SIZE)));
}

static void shuffled_members_of_two_jobs_are_found(void)
{
    for (int i = 0; i < SIZE; i++)
        members[i] = process_in_job(1 + i % 2, i / 2);
    struct group *alternating = group_new(members, SIZE);
    for (int64_t i = 0; i < SIZE; i++)
        members[i] = group_process(alternating, (int)(i * PRIME_STEP % SIZE));
    struct group *shuffled = group_new(members, SIZE);
    expect_members(shuffled);
    assert(group_compare(alternating, shuffled) == MPI_SIMILAR);
    assert(group_hash(alternating) != group_hash(shuffled));
    assert(group_overlap(group_new_range(process_in_job(2, 0), 1, SIZE), shuffled) == SIZE / 2);
}

int main(void)
{
    evenly_spaced_members_are_not_stored();
    shuffled_members_of_two_jobs_are_found();
    return 0;
}
