// Ranks that stand in each other's way at a window.
#include "comm/scenarios.h"

#include <signal.h>
#include <sys/mman.h>

enum { LONG_COUNT = 100 };

static MPI_Win win;
static int *memory;

static void open_window(void)
{
    start();
    MPI_Win_allocate(LONG_COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    memset(memory, 0, LONG_COUNT * sizeof(int));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void stand_still(int signal)
{
    *(volatile int *)&memory[LONG_COUNT - 1] = signal;
    raise(SIGSTOP);
}

// Rank 0 never gets past reading its operand.
static void stopped_in_accumulate(void)
{
    open_window();
    MPI_Win_lock_all(0, win);
    if (rank == 0) {
        void *unreadable =
            mmap(NULL, LONG_COUNT * sizeof(int), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        signal(SIGSEGV, stand_still);
        MPI_Accumulate(unreadable, LONG_COUNT, MPI_INT, 0, 0, LONG_COUNT, MPI_INT, MPI_SUM, win);
    }
    int stopped = 0;
    while (!stopped) {
        MPI_Get(&stopped, 1, MPI_INT, 0, LONG_COUNT - 1, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
    }
    MPI_Fetch_and_op(&rank, &stopped, MPI_INT, 0, 0, MPI_SUM, win);
}

// Rank 1's first epoch is brief, so its second sends a put before the lock is granted.
static void put_behind_a_lock(void)
{
    open_window();
    for (int round = 0; round < 2; round++) {
        if (rank == 0 && round == 1)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
            MPI_Put(&rank, 1, MPI_INT, 0, round, 1, MPI_INT, win);
            MPI_Win_unlock(0, win);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(stopped_in_accumulate), SCENARIO(put_behind_a_lock), {0}}, argv);
}
