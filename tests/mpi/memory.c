// ranks: 1 3
// What MPI allocates: who shares it, and whether it is reused.
#include "windows.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MB = 1 << 20 };

static int survives_a_childs_write(volatile char *memory)
{
    *memory = 1;
    pid_t child = fork();
    if (child == 0)
        _exit((*memory)++);
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 1);
    return *memory == 1;
}

TEST(a_forked_child_has_its_own_copy_of_alloc_mem_and_of_a_lone_ranks_window)
{
    for (MPI_Aint bytes = 1; bytes <= MB; bytes *= 1024) {
        char *memory = NULL;
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, (void *)&memory);
        EXPECT(survives_a_childs_write(memory));
        MPI_Free_mem(memory);
        for (int shared = 0; shared < 2; shared++) {
            MPI_Win win;
            (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(bytes, 1, MPI_INFO_NULL, MPI_COMM_SELF,
                                                                  (void *)&memory, &win);
            EXPECT(survives_a_childs_write(memory));
            MPI_Win_free(&win);
        }
    }
}

// Growing windows fit only if freed neighbours are merged. The collectives give each duplicate shared memory.
TEST(freed_windows_and_communicators_make_room_under_a_file_size_limit)
{
    enum { ROUNDS = 60, LIVE = 3 };
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)200 * MB, old.rlim_max});
    MPI_Comm host = ranks_of_this_host();
    struct {
        MPI_Comm comm;
        MPI_Win win;
        int *memory, last;
    } live[LIVE];
    for (int round = 0; round < ROUNDS + LIVE; round++) {
        __typeof__(*live) *slot = &live[round % LIVE];
        if (round >= LIVE) {
            EXPECT_EQUAL(slot->memory[0], (round - LIVE) * size + rank);
            EXPECT_EQUAL(slot->memory[slot->last], slot->memory[0]);
            MPI_Win_free(&slot->win);
            MPI_Comm_free(&slot->comm);
        }
        if (round >= ROUNDS)
            continue;
        MPI_Comm_dup(host, &slot->comm);
        for (int i = 0; i < 5; i++)
            MPI_Barrier(slot->comm);
        slot->last = MB / 4 + round * 20000;
        (round % 2 ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            (slot->last + 1L) * 4, 4, MPI_INFO_NULL, slot->comm, (void *)&slot->memory, &slot->win);
        slot->memory[0] = slot->memory[slot->last] = round * size + rank;
    }
    MPI_Comm_free(&host);
    setrlimit(RLIMIT_FSIZE, &old);
}
