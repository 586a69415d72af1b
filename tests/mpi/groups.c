// ranks: 1 6
#include "check.h"

enum { RANKS_MAX = 64 };

static MPI_Group world_group(void)
{
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    return group;
}

// Frees the group.
static void expect_members(MPI_Group group, const int *members, int count)
{
    MPI_Group world = world_group();
    int group_size = -1, own_rank = -1, wanted_rank = MPI_UNDEFINED;
    MPI_Group_size(group, &group_size);
    EXPECT_EQUAL(group_size, count);
    for (int i = 0; i < count; i++) {
        int there = -1, back = -1;
        MPI_Group_translate_ranks(group, 1, &i, world, &there);
        MPI_Group_translate_ranks(world, 1, &there, group, &back);
        EXPECT_EQUAL(there, members[i]);
        EXPECT_EQUAL(back, i);
        wanted_rank = members[i] == rank ? i : wanted_rank;
    }
    MPI_Group_rank(group, &own_rank);
    EXPECT_EQUAL(own_rank, wanted_rank);
    EXPECT(count > 0 || group == MPI_GROUP_EMPTY);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

struct sample {
    int count, members[RANKS_MAX], has[RANKS_MAX];
    MPI_Group group;
};

static struct sample random_sample(uint64_t *seed)
{
    struct sample sample = {0};
    MPI_Group world = world_group();
    for (int tries = (int)random_below(seed, 2 * (uint64_t)size); tries > 0; tries--) {
        int member = (int)random_below(seed, (uint64_t)size);
        if (!sample.has[member]++)
            sample.members[sample.count++] = member;
    }
    MPI_Group_incl(world, sample.count, sample.members, &sample.group);
    MPI_Group_free(&world);
    return sample;
}

static int filter(const struct sample *from, const struct sample *by, int inside, int *members)
{
    int count = 0;
    for (int i = 0; i < from->count; i++)
        if ((by->has[from->members[i]] > 0) == inside)
            members[count++] = from->members[i];
    return count;
}

TEST(set_operations_keep_the_order_of_their_first_group)
{
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        struct sample a = random_sample(&seed), b = random_sample(&seed);
        int members[RANKS_MAX];
        MPI_Group result;
        MPI_Group_intersection(a.group, b.group, &result);
        expect_members(result, members, filter(&a, &b, 1, members));
        MPI_Group_difference(a.group, b.group, &result);
        expect_members(result, members, filter(&a, &b, 0, members));
        MPI_Group_union(a.group, b.group, &result);
        memcpy(members, a.members, sizeof members);
        expect_members(result, members, a.count + filter(&b, &a, 0, members + a.count));
        expect_members(a.group, a.members, a.count);
        expect_members(b.group, b.members, b.count);
    }
}

TEST(ranges_run_in_both_directions)
{
    MPI_Group world = world_group(), result;
    int members[RANKS_MAX], count = 0, downwards[1][3] = {{size - 1, 0, -2}};
    for (int member = size - 1; member >= 0; member -= 2)
        members[count++] = member;
    MPI_Group_range_incl(world, 1, downwards, &result);
    expect_members(result, members, count);
    count = 0;
    for (int member = size % 2; member < size; member += 2)
        members[count++] = member;
    MPI_Group_range_excl(world, 1, downwards, &result);
    expect_members(result, members, count);
    MPI_Group_free(&world);
}

TEST(comparison_tells_order_from_membership)
{
    MPI_Group world = world_group(), reversed;
    int result = -1, range[1][3] = {{size - 1, 0, -1}};
    MPI_Group_range_incl(world, 1, range, &reversed);
    MPI_Group_compare(world, reversed, &result);
    EXPECT_EQUAL(result, size == 1 ? MPI_IDENT : MPI_SIMILAR);
    MPI_Group_compare(world, MPI_GROUP_EMPTY, &result);
    EXPECT_EQUAL(result, MPI_UNEQUAL);
    MPI_Group_free(&reversed);
    MPI_Group_free(&world);
}

TEST(bad_lists_of_ranks_are_refused)
{
    MPI_Group world = world_group(), result;
    int twice[] = {0, 0}, standing_still[1][3] = {{0, 0, 0}}, too_far[1][3] = {{0, INT32_MAX, 1}};
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Group_incl(world, 2, twice, &result), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_excl(world, 1, &size, &result), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_incl(world, -1, twice, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_range_incl(world, 1, standing_still, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_range_excl(world, 1, too_far, &result), MPI_ERR_RANK);
    MPI_Group_free(&world);
}
