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

static void expect_rows(int first, int stride, int row_length, int row_stride, int size, bool has_rule)
{
    static bool is_member[2 * SIZE];
    memset(is_member, 0, sizeof is_member);
    for (int i = 0; i < size; i++) {
        int rank = first + i / row_length * row_stride + i % row_length * stride;
        members[i] = process_in_job(1, rank);
        is_member[rank] = true;
    }
    struct group *group = group_new(members, size);
    assert(!group->members == has_rule);
    expect_members(group);
    for (int rank = 0; rank < 2 * SIZE; rank++)
        assert(is_member[rank] == (group_rank_of(group, process_in_job(1, rank)) != MPI_UNDEFINED));
}

static void planes_and_transposes_of_a_grid_are_not_stored(void)
{
    expect_rows(150, 1, 50, 2500, 2500, true);
    expect_rows(7, 2, 64, 128 + 5, 100001, true);
    expect_rows(0, 782, 128, 1, 100000, true);
    expect_rows(3, 1000, 100, 3, 30000, true);
    expect_rows(0, 7, 5, 5, 200, false); // rows and columns both overlap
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
    planes_and_transposes_of_a_grid_are_not_stored();
    shuffled_members_of_two_jobs_are_found();
    return 0;
}
