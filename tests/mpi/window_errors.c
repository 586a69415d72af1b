// ranks: 1 2
#include "windows.h"

static const int ones[4] = {1, 1, 1, 1};

static void expect_untouched(const struct test_window *window)
{
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(memcmp(window->memory, (int[4]){0}, sizeof ones) == 0);
}

// Only its target can tell that an access misses a dynamic window, so the error may wait for the flush.
static int or_flush(int code, MPI_Win win)
{
    return code ? code : MPI_Win_flush(NEXT, win);
}

WINDOW_TEST(access_past_the_end_gives_offset_and_size_and_writes_nothing, sizeof ones)
{
    int target = NEXT, got[4];
    MPI_Aint start = int_at(window, target, 2);
    const char *words = is_dynamic(window) ? "12 bytes at address 0x" : "12 bytes at offset 8";
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    expect_message(or_flush(MPI_Put(ones, 3, MPI_INT, target, start, 3, MPI_INT, win), win),
                   MPI_ERR_RMA_RANGE, words);
    expect_message(or_flush(MPI_Get(got, 3, MPI_INT, target, start, 3, MPI_INT, win), win), MPI_ERR_RMA_RANGE,
                   words);
    expect_message(or_flush(MPI_Accumulate(ones, 3, MPI_INT, target, start, 3, MPI_INT, MPI_SUM, win), win),
                   MPI_ERR_RMA_RANGE, words);
    EXPECT_ERROR(or_flush(MPI_Fetch_and_op(ones, got, MPI_INT, target, start + 5, MPI_REPLACE, win), win),
                 MPI_ERR_RMA_RANGE);

    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -3, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    EXPECT_ERROR(or_flush(MPI_Put(ones, 2, MPI_INT, target, start, 1, backwards, win), win),
                 MPI_ERR_RMA_RANGE);
    MPI_Type_free(&backwards);
    EXPECT_EQUAL(MPI_Win_unlock_all(win), MPI_SUCCESS);
    expect_untouched(window);
}

WINDOW_TEST(access_outside_an_epoch_writes_nothing, sizeof ones)
{
    int target = NEXT;
    MPI_Aint start = int_at(window, target, 0);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    expect_message(MPI_Put(ones, 2, MPI_INT, target, start, 2, MPI_INT, win), MPI_ERR_RMA_SYNC,
                   "8 bytes at offset");
    MPI_Win_fence(0, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, target, start, 2, MPI_INT, win), MPI_ERR_RMA_SYNC);
    MPI_Win_fence(0, win);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    if (target != rank)
        EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, target, start, 2, MPI_INT, win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, win);
    EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, target, start, 2, MPI_INT, win), MPI_ERR_RMA_SYNC);
    expect_untouched(window);
}

TEST(target_refuses_an_access_that_it_has_not_posted_for)
{
    if (size == 1)
        return;
    struct test_window window = open_window(DYNAMIC, sizeof ones);
    MPI_Group target = group_of(NEXT);
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    MPI_Win_start(target, MPI_MODE_NOCHECK, window.handle);
    MPI_Put(ones, 4, MPI_INT, NEXT, window.starts[NEXT], 4, MPI_INT, window.handle);
    expect_message(MPI_Win_complete(window.handle), MPI_ERR_RMA_SYNC, "has not exposed");
    expect_untouched(&window);
    MPI_Group_free(&target);
    close_window(&window);
}

TEST(epochs_must_pair_and_not_overlap)
{
    struct test_window window = open_window(ALLOCATED, sizeof ones);
    MPI_Win win = window.handle;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_flush(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    expect_message(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    EXPECT_EQUAL(MPI_Win_unlock(0, win), MPI_SUCCESS);
    close_window(&window);
}

TEST(bad_arguments_have_their_classes)
{
    struct test_window window = open_window(OWN_MEMORY, sizeof ones);
    MPI_Win win = window.handle;
    float real = 0;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_lock(-5, 0, 0, win), MPI_ERR_LOCKTYPE);
    EXPECT_ERROR(MPI_Win_attach(win, &real, sizeof real), MPI_ERR_RMA_FLAVOR);
    MPI_Win_lock_all(0, win);
    EXPECT_ERROR(MPI_Put(ones, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Put(ones, 1, MPI_INT, 0, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Accumulate(ones, 1, MPI_INT, 0, 0, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Fetch_and_op(&real, &real, MPI_FLOAT, 0, 0, MPI_BAND, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Compare_and_swap(&real, &real, &real, MPI_FLOAT, 0, 0, win), MPI_ERR_TYPE);
    EXPECT_EQUAL(MPI_Put(ones, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win), MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    expect_untouched(&window);
    close_window(&window);
}

TEST(detached_memory_is_out_of_reach_and_its_successor_is_not)
{
    struct test_window window = open_window(DYNAMIC, sizeof ones);
    MPI_Win win = window.handle;
    int target = NEXT, got[4], *later = NULL;
    MPI_Aint start = 0;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    EXPECT_EQUAL(or_flush(MPI_Get(got, 4, MPI_INT, target, window.starts[target], 4, MPI_INT, win), win),
                 MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(win, window.memory);
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &later);
    later[0] = 0;
    MPI_Win_attach(win, later, 1 << 20);
    MPI_Get_address(later, &start);
    MPI_Sendrecv_replace(&start, 1, MPI_AINT, PREVIOUS, 0, target, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_ERROR(or_flush(MPI_Put(ones, 4, MPI_INT, target, window.starts[target], 4, MPI_INT, win), win),
                 MPI_ERR_RMA_RANGE);
    MPI_Put(ones, 1, MPI_INT, target, start, 1, MPI_INT, win);
    MPI_Win_unlock_all(win);
    expect_untouched(&window);
    EXPECT_EQUAL(later[0], 1);
    close_window(&window);
    MPI_Free_mem(later);
}

TEST(attached_regions_may_not_overlap)
{
    struct test_window window = open_window(DYNAMIC, sizeof ones);
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_attach(window.handle, (char *)window.memory + 4, 4), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_detach(window.handle, (char *)window.memory + 4), MPI_ERR_ARG);
    close_window(&window);
}

TEST(one_rank_without_memory_fails_the_window_on_all)
{
    MPI_Win win;
    void *memory;
    MPI_Aint bytes = rank == 0 ? INT64_MAX : 8;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win), MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win),
                 all_share_a_host() ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED);
}

TEST(one_rank_with_a_bad_size_fails_them_all)
{
    MPI_Win win = MPI_WIN_NULL;
    int memory = 0;
    void *base = NULL;
    MPI_Aint bytes = rank == size - 1 ? -4 : 4;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    expect_message(MPI_Win_create(&memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE,
                   "-4");
    EXPECT_ERROR(MPI_Win_allocate(4, rank, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_DISP);
    if (all_share_a_host())
        EXPECT_ERROR(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                     MPI_ERR_SIZE);
}
