// ranks: 2 3 5
#include "membership.h"

static int other_parity(void)
{
    return 1 - rank % 2;
}

static MPI_Comm evens_facing_odds(void)
{
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, rank < 2 ? MPI_COMM_WORLD : MPI_COMM_NULL, other_parity(), 5, &inter);
    MPI_Comm_free(&half);
    return inter;
}

TEST(each_side_and_its_duplicate_reach_the_other_side)
{
    MPI_Comm inter = evens_facing_odds(), copy;
    MPI_Comm_dup(inter, &copy);
    expect_peers(copy, other_parity(), 2, count_of_parity(other_parity()));
    expect_peers(inter, other_parity(), 2, count_of_parity(other_parity()));
}

TEST(groups_alone_can_make_one)
{
    MPI_Group ours = group_of_parity(rank % 2), theirs = group_of_parity(other_parity());
    MPI_Comm inter;
    MPI_Intercomm_create_from_groups(ours, count_of_parity(rank % 2) - 1, theirs,
                                     count_of_parity(other_parity()) - 1, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    expect_peers(inter, other_parity(), 2, count_of_parity(other_parity()));
    MPI_Group_free(&ours);
    MPI_Group_free(&theirs);
}

TEST(merge_puts_the_high_side_last)
{
    MPI_Comm inter = evens_facing_odds(), merged;
    int merged_rank = -1, sum = -1;
    MPI_Intercomm_merge(inter, rank % 2 == 0, &merged);
    MPI_Comm_rank(merged, &merged_rank);
    EXPECT_EQUAL(merged_rank, rank / 2 + (rank % 2 ? 0 : count_of_parity(1)));
    MPI_Comm_free(&merged);

    MPI_Intercomm_merge(inter, 1, &merged);
    MPI_Comm_rank(merged, &merged_rank);
    MPI_Allreduce(&merged_rank, &sum, 1, MPI_INT, MPI_SUM, merged);
    EXPECT_EQUAL(sum, size * (size - 1) / 2);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
}

TEST(split_needs_the_colour_on_both_sides)
{
    MPI_Comm inter = evens_facing_odds(), pair;
    MPI_Comm_split(inter, rank / 2, 0, &pair);
    if ((rank ^ 1) < size)
        expect_peers(pair, rank ^ 1, 0, 1);
    else
        EXPECT(pair == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
}

TEST(a_leaders_mistake_reaches_its_whole_group)
{
    MPI_Comm inter;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, rank ? 0 : size, 0, &inter),
                 MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 1, 0, &inter), MPI_ERR_RANK);
}
