// Two ranks exchange device buffers, and each in turn resets its TCP connections while messages are under
// way.
#include "gpu.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { MESSAGES = 8, DESCRIPTORS = 256 };

// The kernel answers any further data with a reset. What it has acknowledged stays readable, as after a reset
// from the network; connecting to AF_UNSPEC would drop that, which no job survives.
static int reset_connections(void)
{
    int count = 0;
    for (int descriptor = 3; descriptor < DESCRIPTORS; descriptor++) {
        struct tcp_info info;
        count += getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
                 info.tcpi_state == TCP_ESTABLISHED && shutdown(descriptor, SHUT_RDWR) == 0;
    }
    return count;
}

static void exchange(int round, bool resets)
{
    static const int counts[] = {1 << 19, 10, 5000, 300000};
    struct array out[MESSAGES], in[MESSAGES];
    MPI_Request receives[MESSAGES], sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        int seed = 2 * (round * MESSAGES + i);
        out[i] = array_new(DEVICE, (size_t)counts[i % 4], seed + rank);
        in[i] = array_new(DEVICE, out[i].count, -1);
        array_expect(&in[i], 0, in[i].count, seed + NEXT);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(in[i].at, (int)in[i].count, MPI_INT, NEXT, 0, WORLD, &receives[i]);
        MPI_Isend(out[i].at, (int)out[i].count, MPI_INT, NEXT, 0, WORLD, &sends[i]);
    }
    MPI_Wait(&receives[0], MPI_STATUS_IGNORE); // long messages are moving by then
    if (resets)
        EXPECT(reset_connections() > 0);
    MPI_Waitall(MESSAGES, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        ARRAY_END(&in[i]);
        ARRAY_END(&out[i]);
    }
}

TEST(device_buffers_arrive_whole_after_resets)
{
    for (int round = 0; round < 3; round++)
        exchange(round, round == rank);
}
