// Rank 0 loses a peer at each step of their first contact. The two take turns at polling, by a counter in a
// file, and each peer is killed one turn later than the one before it.
#define OWN_MAIN
#include "check.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POLLS = 20, COUNT = 5000, PATIENCE = 60 };

struct meeting {
    atomic_int turn, victim;
};

static void await_turn(struct meeting *meeting, int turn)
{
    for (double end = MPI_Wtime() + PATIENCE; meeting->turn != turn; usleep(500))
        EXPECT(MPI_Wtime() < end);
}

// Even peers speak first, and odd ones are spoken to.
static void meet(struct meeting *meeting, int peer)
{
    static int data[COUNT];
    int last_turn = (peer + 1) / 2 * 2, other = rank ? 0 : peer;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank > 0)
        meeting->victim = getpid();
    for (int turn = rank > 0; turn <= last_turn; turn += 2) {
        await_turn(meeting, turn);
        if (turn == 1 - peer % 2)
            MPI_Isend(data, COUNT, MPI_INT, other, 0, WORLD, &request);
        for (int i = 0; i < POLLS; i++, usleep(50))
            MPI_Iprobe(other, 1, WORLD, &(int){0}, MPI_STATUS_IGNORE);
        meeting->turn++;
    }
    if (rank > 0)
        await_turn(meeting, -1);
    kill(meeting->victim, SIGKILL);
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, peer, 1, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it may be null
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    return_errors();
    size_t bytes = (size_t)size * sizeof(struct meeting);
    int file = open("meetings", O_RDWR | O_CREAT, 0600);
    EXPECT(file >= 0 && ftruncate(file, (off_t)bytes) == 0);
    struct meeting *meetings = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (int peer = 1; peer < size; peer++)
        if (rank == 0 || rank == peer)
            meet(&meetings[peer], peer);
    puts("survived");
    return MPI_Finalize();
}
