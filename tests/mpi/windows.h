// Windows of every kind behind one interface, so that a test covers every path to a target.
#pragma once

#include "check.h"

enum memory_kind { OWN_MEMORY, ALLOCATED, SHARED, DYNAMIC, MEMORY_KINDS };

struct test_window {
    enum memory_kind kind;
    MPI_Win handle;
    void *memory;     // zeroed
    MPI_Aint *starts; // each rank's first displacement; the unit is a byte
};

static inline MPI_Comm ranks_of_this_host(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    return host;
}

static inline int all_share_a_host(void)
{
    MPI_Comm host = ranks_of_this_host();
    int host_size = 0;
    MPI_Comm_size(host, &host_size);
    MPI_Comm_free(&host);
    return host_size == size;
}

static inline int is_dynamic(const struct test_window *window)
{
    return window->kind == DYNAMIC;
}

static inline struct test_window open_window(enum memory_kind kind, MPI_Aint bytes)
{
    struct test_window window = {.kind = kind == SHARED && !all_share_a_host() ? ALLOCATED : kind};
    MPI_Aint start = 0;
    if (kind == OWN_MEMORY || kind == DYNAMIC)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window.memory);
    if (window.kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.memory, &window.handle);
    } else if (window.kind == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.memory, &window.handle);
    } else if (is_dynamic(&window)) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
        MPI_Win_attach(window.handle, window.memory, bytes);
        MPI_Get_address(window.memory, &start);
    } else {
        MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
    }
    memset(window.memory, 0, (size_t)bytes);
    window.starts = calloc((size_t)size, sizeof start);
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    return window;
}

static inline void close_window(struct test_window *window)
{
    EXPECT_EQUAL(MPI_Win_free(&window->handle), MPI_SUCCESS);
    EXPECT(window->handle == MPI_WIN_NULL);
    if (window->kind == OWN_MEMORY || window->kind == DYNAMIC)
        MPI_Free_mem(window->memory);
    free(window->starts);
}

static inline MPI_Aint int_at(const struct test_window *window, int target, int index)
{
    return window->starts[target] + index * (MPI_Aint)sizeof(int);
}

static inline MPI_Group group_of(int member)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

// A test that runs once on each kind of window, with `bytes` on every rank.
#define WINDOW_TEST(test, bytes)                                                                             \
    static void test##_on(struct test_window *window, MPI_Win win);                                          \
    TEST(test)                                                                                               \
    {                                                                                                        \
        for (int kind = 0; kind < MEMORY_KINDS; kind++) {                                                    \
            struct test_window window = open_window(kind, (MPI_Aint)(bytes));                                \
            test##_on(&window, window.handle);                                                               \
            close_window(&window);                                                                           \
        }                                                                                                    \
    }                                                                                                        \
    static void test##_on(struct test_window *window, MPI_Win win)
