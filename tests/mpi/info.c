// ranks: 2
#include "check.h"

static void expect_value(MPI_Info info, const char *key, const char *wanted)
{
    char value[64] = "";
    int room = sizeof value, found = 0;
    MPI_Info_get_string(info, key, &room, value, &found);
    EXPECT(found && strcmp(value, wanted) == 0);
    EXPECT_EQUAL(room, strlen(wanted) + 1);
}

TEST(keys_keep_their_order_and_duplicates_are_independent)
{
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1];
    int count = -1;
    MPI_Info_create(&info);
    MPI_Info_set(info, "z", "1");
    MPI_Info_set(info, "m", "2");
    MPI_Info_set(info, "a", "3");
    MPI_Info_set(info, "z", "4");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "m");
    MPI_Info_get_nkeys(info, &count);
    EXPECT_EQUAL(count, 2);
    MPI_Info_get_nthkey(info, 1, key);
    EXPECT(strcmp(key, "a") == 0);
    expect_value(copy, "m", "2");
    expect_value(copy, "z", "4");
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
}

TEST(a_short_buffer_gets_the_start_and_the_length_needed)
{
    MPI_Info info;
    char value[] = "......";
    int room = 3, found = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdefgh");
    MPI_Info_get_string(info, "key", &room, value, &found);
    EXPECT(memcmp(value, "ab\0...", sizeof value) == 0);
    EXPECT_EQUAL(room, 9);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Info_delete(info, "other"), MPI_ERR_INFO_NOKEY);
    EXPECT_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    EXPECT_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
    MPI_Info_free(&info);
}

TEST(the_environment_tells_how_the_job_was_started)
{
    expect_value(MPI_INFO_ENV, "maxprocs", "2");
    expect_value(MPI_INFO_ENV, "thread_level", "MPI_THREAD_SINGLE");
}

TEST(allocations_are_aligned_and_do_not_overlap)
{
    enum { COUNT = 200 };
    uint64_t seed = 3, sizes[COUNT];
    char *blocks[COUNT];
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < COUNT; i++) {
        char alignment[16];
        snprintf(alignment, sizeof alignment, "%d", 1 << i % 15);
        MPI_Info_set(info, "mpi_minimum_memory_alignment", alignment);
        sizes[i] = random_below(&seed, 1U << i % 19);
        MPI_Alloc_mem((MPI_Aint)sizes[i], info, &blocks[i]);
        EXPECT_EQUAL((uintptr_t)blocks[i] % (1U << i % 15), 0);
        memset(blocks[i], i, sizes[i]);
    }
    for (int i = 0; i < COUNT; i++) {
        EXPECT(sizes[i] == 0 || (blocks[i][0] == (char)i && blocks[i][sizes[i] - 1] == (char)i));
        MPI_Free_mem(blocks[i]);
    }
    MPI_Info_free(&info);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Free_mem(blocks[0]), MPI_ERR_BASE);
}
