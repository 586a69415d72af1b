#include "row.h"

#include <stddef.h>

static MPI_Win window = MPI_WIN_NULL;

static int free_window(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return MPI_Win_free(&window);
}

// It is made in a row's untimed first run, and lasts until MPI_Finalize.
static void make_window(void)
{
    void *memory = NULL;
    int key = MPI_KEYVAL_INVALID;
    if (window != MPI_WIN_NULL)
        return;
    MPI_Win_allocate(MB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_window, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void flush_each(void (*access)(int target, int bytes), int bytes, int times)
{
    int target = partner() == MPI_PROC_NULL ? rank : partner();
    make_window();
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
    while (times--) {
        access(target, bytes);
        MPI_Win_flush(target, window);
    }
    MPI_Win_unlock(target, window);
}

static void fetch_once(int target, int bytes)
{
    (void)bytes;
    MPI_Fetch_and_op(outgoing, incoming, MPI_LONG, target, 0, MPI_SUM, window);
}

static void fetch(int bytes, int times)
{
    flush_each(fetch_once, bytes, times);
}
ROW("fetch-and-op", fetch, 8, 1)

static void accumulate_once(int target, int bytes)
{
    MPI_Accumulate(outgoing, bytes / 8, MPI_DOUBLE, target, 0, bytes / 8, MPI_DOUBLE, MPI_SUM, window);
}

static void accumulate(int bytes, int times)
{
    flush_each(accumulate_once, bytes, times);
}
ROW("accumulate-1M", accumulate, MB, 1)

static void put_and_fence(int bytes, int times)
{
    make_window();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    while (times--) {
        MPI_Put(outgoing, bytes, MPI_BYTE, partner(), 0, bytes, MPI_BYTE, window);
        MPI_Win_fence(times ? 0 : MPI_MODE_NOSUCCEED, window);
    }
}
ROW("put-fence-8B", put_and_fence, 8, 1)
