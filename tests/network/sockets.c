// Every rank sends to every other, and puts and gets there, in several rounds. In the end it has no more
// sockets than the argument.
#define OWN_MAIN
#include "check.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { ROUNDS = 3, LONG = 100000, DESCRIPTORS = 256, PATIENCE = 60 };
static int out[LONG], in[LONG], exposed[LONG];
static MPI_Win window;

static int count_connections(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++) {
        struct tcp_info info;
        count += getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
                 info.tcpi_state != TCP_LISTEN;
    }
    return count;
}

static void shift(int distance, int round)
{
    int count = (int[]){1, 2000, LONG}[(round + distance) % 3], from = (rank + size - distance) % size;
    for (int i = 0; i < count; i++)
        out[i] = rank + round * i;
    MPI_Sendrecv(out, count, MPI_INT, (rank + distance) % size, 0, in, count, MPI_INT, from, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(in[i], from + round * i);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, from, 0, window);
    MPI_Put(out, count, MPI_INT, from, 0, count, MPI_INT, window);
    MPI_Win_flush(from, window);
    MPI_Get(in, count, MPI_INT, from, 0, count, MPI_INT, window);
    MPI_Win_unlock(from, window);
    EXPECT(memcmp(in, out, (size_t)count * sizeof *in) == 0);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, WORLD, &window);
    for (int round = 0; round < ROUNDS; round++)
        for (int distance = 1; distance < size; distance++)
            shift(distance, round);
    double end = MPI_Wtime() + PATIENCE;
    while (count_connections() > strtol(argv[1], NULL, 10)) {
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &(int){0}, MPI_STATUS_IGNORE);
        EXPECT(MPI_Wtime() < end);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
