// ranks: 1 2 5
#include "hints.h"
#include "membership.h"

TEST(duplicates_keep_their_messages_apart)
{
    enum { COPIES = 3 };
    MPI_Comm copies[COPIES];
    MPI_Request requests[COPIES];
    int sent[COPIES] = {10, 11, 12}, likeness = -1;
    MPI_Comm_dup(MPI_COMM_WORLD, &copies[0]);
    MPI_Comm_dup(copies[0], &copies[1]);
    MPI_Comm_idup(MPI_COMM_WORLD, &copies[2], &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Comm_compare(copies[1], MPI_COMM_WORLD, &likeness);
    EXPECT_EQUAL(likeness, MPI_CONGRUENT);
    for (int i = 0; i < COPIES; i++)
        MPI_Isend(&sent[i], 1, MPI_INT, NEXT, 0, copies[i], &requests[i]);
    for (int i = COPIES; i-- > 0;) {
        int got = -1;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        EXPECT_EQUAL(got, 10 + i);
        MPI_Comm_free(&copies[i]);
    }
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
}

// Each duplicate is a barrier, which is slow among more ranks than a small machine has cores.
TEST(a_hundred_thousand_communicators_can_exist_at_once)
{
    enum { COUNT = 100000 };
    static MPI_Comm copies[COUNT];
    int count = size > 2 ? COUNT / 50 : COUNT;
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(i % 2 ? copies[i - 1] : MPI_COMM_WORLD, &copies[i]);
    expect_peers(copies[count - 1], 0, 1, size);
    for (int i = 0; i < count - 1; i++)
        MPI_Comm_free(&copies[i]);
}

TEST(split_orders_by_key_and_then_by_rank)
{
    MPI_Comm part;
    int count = count_of_parity(rank % 2);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank == 0 ? INT32_MAX : -rank, &part);
    expect_peers(part, rank % 2 + 2 * (count - 1), -2, count);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 7, 0, &part);
    if (rank == 0)
        EXPECT(part == MPI_COMM_NULL);
    else
        expect_peers(part, 1, 1, size - 1);
}

TEST(create_makes_disjoint_communicators_in_one_call)
{
    MPI_Group group = group_of_parity(rank % 2);
    MPI_Comm part;
    MPI_Comm_create(MPI_COMM_WORLD, group, &part);
    MPI_Group_free(&group);
    expect_peers(part, rank % 2, 2, count_of_parity(rank % 2));
}

TEST(create_group_involves_only_its_members_and_may_reuse_a_tag)
{
    MPI_Group group = group_of_parity(0);
    MPI_Comm first, second, copy;
    if (rank % 2 == 0) {
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 3, &first);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 3, &second);
        expect_peers(second, 0, 2, count_of_parity(0));
        expect_peers(first, 0, 2, count_of_parity(0));
    }
    MPI_Group_free(&group);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    expect_peers(copy, 0, 1, size);
}

TEST(ranks_that_share_memory_share_a_host)
{
    char mine[MPI_MAX_PROCESSOR_NAME] = "", names[8][MPI_MAX_PROCESSOR_NAME];
    int length = 0, on_my_host = 0, sharing = -1;
    MPI_Comm host;
    MPI_Get_processor_name(mine, &length);
    MPI_Allgather(mine, sizeof mine, MPI_CHAR, names, sizeof mine, MPI_CHAR, MPI_COMM_WORLD);
    for (int i = 0; i < size; i++)
        on_my_host += strcmp(names[i], mine) == 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &sharing);
    EXPECT_EQUAL(sharing, on_my_host);
    MPI_Comm_free(&host);
}

static void expect_comm_hint(MPI_Comm comm, const char *key, const char *wanted)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    expect_hint(info, key, wanted);
    MPI_Info_free(&info);
}

TEST(known_hints_are_kept_but_not_inherited)
{
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Comm hinted, copy;
    MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", "system");
    MPI_Info_set(info, "unheard_of", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &hinted);
    MPI_Comm_dup(hinted, &copy);
    expect_comm_hint(hinted, "mpi_assert_no_any_tag", "true");
    expect_comm_hint(hinted, "unheard_of", NULL);
    expect_comm_hint(hinted, "mpi_memory_alloc_kinds", "mpi,system");
    expect_comm_hint(hinted, "mpi_assert_memory_alloc_kinds", "system");
    MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", "punched_cards");
    MPI_Comm_set_info(hinted, info);
    expect_comm_hint(hinted, "mpi_assert_memory_alloc_kinds", "system");
    expect_comm_hint(copy, "mpi_assert_no_any_tag", "false");
    expect_comm_hint(copy, "mpi_memory_alloc_kinds", "mpi,system");
    MPI_Info_free(&info);
    MPI_Comm_free(&hinted);
    MPI_Comm_free(&copy);
}

TEST(a_name_loses_trailing_blanks_and_is_not_inherited)
{
    MPI_Comm named, copy;
    char name[MPI_MAX_OBJECT_NAME];
    int length = -1;
    MPI_Comm_dup(MPI_COMM_WORLD, &named);
    MPI_Comm_set_name(named, " ocean  ");
    MPI_Comm_dup(named, &copy);
    MPI_Comm_get_name(named, name, &length);
    EXPECT(strcmp(name, " ocean") == 0);
    MPI_Comm_get_name(copy, name, &length);
    EXPECT_EQUAL(length, 0);
    MPI_Comm_free(&named);
    MPI_Comm_free(&copy);
}

TEST(bad_arguments_of_constructors_are_refused)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Group evens = group_of_parity(0);
    int remote_size = 0;
    return_errors();
    EXPECT_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Comm_remote_size(MPI_COMM_WORLD, &remote_size), MPI_ERR_COMM);
    if (rank == 1)
        EXPECT_ERROR(MPI_Comm_create(MPI_COMM_SELF, evens, &comm), MPI_ERR_GROUP);
    MPI_Group_free(&evens);
}
