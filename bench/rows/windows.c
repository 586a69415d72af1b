// A row's window is over MPI_Win_allocate's memory, or over the program's own if its name says "window".
#include "row.h"

#include <stdlib.h>
#include <string.h>

struct exposed {
    MPI_Win window;
    double *memory;
};

static int free_window(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    return MPI_Win_free(&((struct exposed *)value)->window);
}

// Each of the two is made in a row's untimed first run, and lasts until MPI_Finalize.
static struct exposed *expose(int allocated)
{
    static struct exposed both[2];
    struct exposed *exposed = &both[allocated];
    int key = MPI_KEYVAL_INVALID;
    if (exposed->memory)
        return exposed;
    if (allocated) {
        MPI_Win_allocate(MB, 8, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&exposed->memory, &exposed->window);
    } else {
        exposed->memory = malloc(MB);
        MPI_Win_create(exposed->memory, MB, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed->window);
    }
    memset(exposed->memory, 0, MB);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_window, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, exposed);
    return exposed;
}

// The counter is the window's last word, which no other row touches.
static void count_in(MPI_Win window, int times)
{
    const long one = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, partner(), 0, window);
    for (long before = 0, expected = -1; times--; expected = before + 1) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, partner(), MB / 8 - 1, MPI_SUM, window);
        MPI_Win_flush(partner(), window);
        require(expected < 0 || before == expected);
    }
    MPI_Win_unlock(partner(), window);
}

static void fetch(int allocated, int times)
{
    count_in(expose(allocated)->window, times);
}
ROW("fetch-and-op", fetch, 1, 1)
ROW("window-fetch-and-op", fetch, 0, 1)

// Each step writes the partner's memory, and reads this rank's after a fence.
static void fence_each(const struct exposed *exposed, int accumulates, int bytes, int times)
{
    const int count = bytes / 8;
    double sum = 0;
    write_data(exposed->memory, bytes, sum);
    while (times--) {
        write_data(outgoing, bytes, times);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, exposed->window);
        if (accumulates)
            MPI_Accumulate(outgoing, count, MPI_DOUBLE, partner(), 0, count, MPI_DOUBLE, MPI_SUM,
                           exposed->window);
        else
            MPI_Put(outgoing, count, MPI_DOUBLE, partner(), 0, count, MPI_DOUBLE, exposed->window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, exposed->window);
        sum += times;
        check_data(exposed->memory, bytes, accumulates ? sum : times);
    }
}

static void put(int bytes, int times)
{
    fence_each(expose(1), 0, bytes, times);
}
ROW("put-fence-8B", put, 8, 1)

static void accumulate(int bytes, int times)
{
    fence_each(expose(1), 1, bytes, times);
}
ROW("accumulate-400K", accumulate, 400 * KB, 1)

static void put_in_own_memory(int bytes, int times)
{
    fence_each(expose(0), 0, bytes, times);
}
ROW("window-put-fence-50K", put_in_own_memory, 50 * KB, 1)

static void locked_get(int bytes, int times)
{
    const struct exposed *exposed = expose(0);
    write_data(exposed->memory, bytes, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    while (times--) {
        write_data(incoming, bytes, -1);
        MPI_Win_lock(MPI_LOCK_SHARED, partner(), 0, exposed->window);
        MPI_Get(incoming, bytes, MPI_BYTE, partner(), 0, bytes, MPI_BYTE, exposed->window);
        MPI_Win_unlock(partner(), exposed->window);
        check_data(incoming, bytes, partner());
    }
}
ROW("window-locked-get-200B", locked_get, 200, 1)

static void make_window(int bytes, int times)
{
    while (times--) {
        struct exposed exposed = {.memory = incoming};
        MPI_Win_create(incoming, bytes, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed.window);
        fence_each(&exposed, 0, 8, 1);
        MPI_Win_free(&exposed.window);
    }
}
ROW("make-window", make_window, 10 * KB, 1)
