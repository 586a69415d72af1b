// ranks: 1 3
#include "hints.h"
#include "windows.h"

#include <sys/stat.h>
#include <unistd.h>

static int thread_count(void)
{
    struct stat tasks;
    EXPECT(stat("/proc/self/task", &tasks) == 0);
    return (int)tasks.st_nlink - 2;
}

static int all_are_mapped(MPI_Win win)
{
    MPI_Aint bytes = 1;
    for (int target = 0, unit = 0; target < size && bytes > 0; target++)
        MPI_Win_shared_query(win, target, &bytes, &unit, &(void *){NULL});
    return bytes > 0;
}

TEST(windows_that_need_no_help_start_no_thread)
{
    int before = thread_count(), cell = 0;
    MPI_Info info = info_with("no_locks", "true");
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, info, MPI_COMM_WORLD, &win);
    EXPECT(thread_count() <= before);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
    for (int kind = ALLOCATED; kind <= SHARED; kind++) {
        struct test_window window = open_window(kind, 64);
        EXPECT(!all_are_mapped(window.handle) || thread_count() <= before);
        close_window(&window);
        before = thread_count();
    }
}

static void *attribute(MPI_Win win, int key)
{
    void *value = NULL;
    int found = 0;
    MPI_Win_get_attr(win, key, &value, &found);
    EXPECT(found);
    return value;
}

WINDOW_TEST(predefined_attributes_describe_the_window, 48)
{
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED,
                           MPI_WIN_FLAVOR_DYNAMIC};
    EXPECT(attribute(win, MPI_WIN_BASE) == (is_dynamic(window) ? MPI_BOTTOM : window->memory));
    EXPECT_EQUAL(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), is_dynamic(window) ? 0 : 48);
    EXPECT_EQUAL(*(int *)attribute(win, MPI_WIN_DISP_UNIT), 1);
    EXPECT_EQUAL(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), flavors[window->kind]);
    EXPECT_EQUAL(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
}

static int count_deletion(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key, (void)state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

TEST(freeing_a_window_deletes_its_attributes)
{
    struct test_window window = open_window(ALLOCATED, 8);
    int key = 0, deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(window.handle, key, &deletions);
    EXPECT(attribute(window.handle, key) == &deletions);
    close_window(&window);
    EXPECT_EQUAL(deletions, 1);
    MPI_Win_free_keyval(&key);
}

static int note_last_value(MPI_Win win, int key, void *cell, void *noted)
{
    (void)key;
    EXPECT(attribute(win, MPI_WIN_BASE) == cell);
    *(int *)noted = *(int *)cell;
    return MPI_SUCCESS;
}

// Such a callback may free the window's memory.
TEST(a_delete_callback_runs_after_the_last_access_to_its_window)
{
    struct test_window window = open_window(OWN_MEMORY, sizeof(int));
    int key = 0, noted = -1, value = 7;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_last_value, &key, &noted);
    MPI_Win_set_attr(window.handle, key, window.memory);
    if (rank == size - 1) {
        usleep(20000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
        MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window.handle);
        MPI_Win_unlock(0, window.handle);
    }
    close_window(&window);
    EXPECT_EQUAL(noted, rank == 0 ? value : 0);
    MPI_Win_free_keyval(&key);
}

static int refuse_once(MPI_Win win, int key, void *value, void *calls)
{
    (void)win, (void)key, (void)value;
    return ++*(int *)calls == 1 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

TEST(a_rank_whose_delete_callback_failed_can_free_the_window_again)
{
    struct test_window window = open_window(OWN_MEMORY, sizeof(int));
    int key = 0, calls = 0;
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, refuse_once, &key, &calls);
    if (rank == 0) {
        MPI_Win_set_attr(window.handle, key, NULL);
        EXPECT_ERROR(MPI_Win_free(&window.handle), MPI_ERR_OTHER);
    }
    close_window(&window);
    EXPECT_EQUAL(calls, rank == 0 ? 2 : 0);
    MPI_Win_free_keyval(&key);
}

TEST(name_group_and_hints_read_back)
{
    struct test_window window = open_window(OWN_MEMORY, 8);
    char text[MPI_MAX_OBJECT_NAME];
    int length = -1, found = 0;
    MPI_Win_set_name(window.handle, "halo  ");
    MPI_Win_get_name(window.handle, text, &length);
    EXPECT(strcmp(text, "halo") == 0 && length == 4);

    MPI_Group group;
    MPI_Win_get_group(window.handle, &group);
    MPI_Group_rank(group, &found);
    EXPECT_EQUAL(found, rank);
    MPI_Group_free(&group);

    MPI_Info info = info_with("accumulate_ordering", "none");
    MPI_Info_set(info, "colour", "blue");
    MPI_Win_set_info(window.handle, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(window.handle, &info);
    expect_hint(info, "accumulate_ordering", "none");
    expect_hint(info, "colour", NULL);
    MPI_Info_free(&info);
    close_window(&window);
}

TEST(blocks_from_alloc_mem_are_aligned_and_do_not_overlap)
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

TEST(shared_parts_follow_one_another)
{
    MPI_Comm host = ranks_of_this_host();
    MPI_Win win;
    int own = 0, ranks = 0, unit = 0, *mine = NULL, *first = NULL;
    MPI_Aint bytes = 0;
    MPI_Comm_rank(host, &own);
    MPI_Comm_size(host, &ranks);
    MPI_Win_allocate_shared(own * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, host, &mine, &win);
    for (int i = 0; i < own; i++)
        mine[i] = own;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    EXPECT_EQUAL(bytes, ranks > 1 ? sizeof(int) : 0);
    for (int owner = 1; owner < ranks; owner++)
        for (int i = 0; i < owner; i++)
            EXPECT_EQUAL(*first++, owner);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

// Rank 0 has no part, unless it is alone on its host.
static void expect_aligned_parts(int alignment, int padded)
{
    enum { BYTES = 5000 };
    char text[16], *mine = NULL, *part = NULL, *end = NULL;
    int own = 0, ranks = 0;
    MPI_Comm host = ranks_of_this_host();
    MPI_Win win;
    MPI_Comm_rank(host, &own);
    MPI_Comm_size(host, &ranks);
    int first = ranks > 1, bytes = own >= first ? BYTES : 0;
    snprintf(text, sizeof text, "%d", alignment);
    MPI_Info info = info_with("mpi_minimum_memory_alignment", text);
    MPI_Info_set(info, "alloc_shared_noncontig", padded ? "true" : "false");
    MPI_Win_allocate_shared(bytes, 1, info, host, &mine, &win);
    if (own == first || (own > first && padded))
        EXPECT_EQUAL((uintptr_t)mine % (uintptr_t)alignment, 0);
    memset(mine, own + 1, (size_t)bytes);
    MPI_Win_fence(0, win);
    for (int owner = first; owner < ranks; owner++, end = part + BYTES) {
        MPI_Win_shared_query(win, owner, &(MPI_Aint){0}, &(int){0}, &part);
        EXPECT(part[0] == owner + 1 && part[BYTES - 1] == owner + 1);
        EXPECT(padded || owner == first || part == end);
    }
    MPI_Win_free(&win);
    MPI_Info_free(&info);
    MPI_Comm_free(&host);
}

TEST(a_shared_window_aligns_its_first_part_or_each_padded_one)
{
    for (int bits = 8; bits <= 24; bits += 8)
        for (int padded = 0; padded < 2; padded++)
            expect_aligned_parts(1 << bits, padded);
}

TEST(displacements_use_the_targets_unit_and_reach_past_four_gigabytes)
{
    MPI_Win win;
    char *memory = NULL, letter = (char)('a' + rank);
    MPI_Aint far = ((MPI_Aint)1 << 32) + 6;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code =
        MPI_Win_allocate(rank ? 64 : far + 64, rank ? 1 : 2, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    if (class_of(code) == MPI_ERR_NO_MEM)
        return; // the machine has less than that
    MPI_Win_fence(0, win);
    MPI_Put(&letter, 1, MPI_CHAR, 0, far / 2 + rank, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    for (long i = 0; i < size && rank == 0; i++)
        EXPECT_EQUAL(memory[far + 2 * i], 'a' + i);
    MPI_Win_free(&win);
}

TEST(one_datatype_may_span_separately_attached_regions)
{
    struct test_window window = open_window(DYNAMIC, 5 * sizeof(int));
    int *cells = window.memory, values[2] = {7, 9};
    MPI_Win_detach(window.handle, cells);
    MPI_Win_attach(window.handle, &cells[0], sizeof(int));
    MPI_Win_attach(window.handle, &cells[4], sizeof(int));
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 4, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_fence(0, window.handle);
    MPI_Put(values, 2, MPI_INT, NEXT, window.starts[NEXT], 1, ends, window.handle);
    MPI_Win_fence(0, window.handle);
    EXPECT(cells[0] == 7 && cells[4] == 9);
    MPI_Type_free(&ends);
    close_window(&window);
}

TEST(each_target_has_its_own_size_and_unit)
{
    MPI_Win window;
    char *base;
    MPI_Win_allocate(3 * (MPI_Aint)(rank + 1), rank + 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    for (int i = 0; i < 3 * (rank + 1); i++)
        base[i] = (char)i;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    for (int target = 0; target < size; target++) {
        char got = 0;
        EXPECT_ERROR(MPI_Get(&got, 1, MPI_CHAR, target, 3, 1, MPI_CHAR, window), MPI_ERR_RMA_RANGE);
        EXPECT_ERROR(MPI_Get(&got, 1, MPI_CHAR, target, 2, 1, MPI_CHAR, window), MPI_SUCCESS);
        MPI_Win_flush(target, window);
        EXPECT_EQUAL(got, 2 * (target + 1));
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}
