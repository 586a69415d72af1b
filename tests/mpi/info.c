// ranks: 2
#include "hints.h"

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
    expect_hint(copy, "m", "2");
    expect_hint(copy, "z", "4");
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
}

TEST(a_short_buffer_gets_the_start_and_the_length_needed)
{
    MPI_Info info = info_with("key", "abcdefgh");
    char value[] = "......";
    int room = 3, found = 0;
    MPI_Info_get_string(info, "key", &room, value, &found);
    EXPECT(memcmp(value, "ab\0...", sizeof value) == 0);
    EXPECT_EQUAL(room, 9);
    MPI_Info_free(&info);
}

TEST(bad_arguments_have_their_classes)
{
    MPI_Info info = info_with("key", "value");
    return_errors();
    EXPECT_ERROR(MPI_Info_get(info, "key", 8, NULL, &(int){0}), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Info_delete(info, "other"), MPI_ERR_INFO_NOKEY);
    EXPECT_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    EXPECT_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
    MPI_Info_free(&info);
}

TEST(the_environment_tells_how_the_job_was_started)
{
    expect_hint(MPI_INFO_ENV, "maxprocs", "2");
    expect_hint(MPI_INFO_ENV, "thread_level", "MPI_THREAD_SINGLE");
}

// Frees the info.
static void expect_listed_keys_to_be_found(MPI_Info info)
{
    int count = 0;
    MPI_Info_get_nkeys(info, &count);
    EXPECT(count > 0);
    for (int i = 0, found = 0; i < count; i++) {
        char key[MPI_MAX_INFO_KEY];
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get_valuelen(info, key, &(int){0}, &found);
        if (!found)
            fail_test(__LINE__, "%s is listed, but has no value", key);
    }
    MPI_Info_free(&info);
}

TEST(every_hint_in_use_has_a_key_that_fits_this_abi)
{
    MPI_Info info;
    MPI_Win win;
    MPI_File file;
    MPI_Comm_get_info(WORLD, &info);
    expect_listed_keys_to_be_found(info);
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_SELF, &(void *){NULL}, &win);
    MPI_Win_get_info(win, &info);
    expect_listed_keys_to_be_found(info);
    MPI_Win_free(&win);
    MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_get_info(file, &info);
    expect_listed_keys_to_be_found(info);
    MPI_File_close(&file);
}
