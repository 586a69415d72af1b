// Programs that strain one resource. The argument names one; the rank under strain prints what it used.
#include "comm/scenarios.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void start_together(void)
{
    start();
    MPI_Barrier(WORLD);
}

static long peak_kilobytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

// Rank 0 floods rank 1, which first waits for one message from `other`.
static void flood(int messages, int longs, int other)
{
    static long data[1024];
    start_together();
    long before = peak_kilobytes();
    for (int i = 0; rank == 0 && i < messages; i++) {
        data[0] = i;
        MPI_Send(data, longs, MPI_LONG, 1, 0, WORLD);
    }
    if (rank == 2)
        usleep(500000);
    if (rank == other)
        MPI_Send(NULL, 0, MPI_LONG, 1, 1, WORLD);
    if (rank != 1)
        return;
    MPI_Recv(NULL, 0, MPI_LONG, other, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < messages; i++) {
        MPI_Recv(data, longs, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(data[0], i);
    }
    printf("%ld\n", peak_kilobytes() - before);
}

static void flood_that_must_be_queued(void)
{
    flood(500000, 1, 0);
}

static void flood_that_may_be_held_back(void)
{
    flood(50000, 1024, 2);
}

// Rank 1 waits for rank 2, which waits for rank 0 to finish flooding rank 1.
static void flood_in_a_circle(void)
{
    static unsigned char data[65536];
    enum { MESSAGES = 200 };
    start_together();
    for (int i = 0; rank == 0 && i < MESSAGES; i++) {
        data[0] = (unsigned char)(i + 1);
        MPI_Send(data, sizeof data, MPI_BYTE, 1, 0, WORLD);
    }
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_BYTE, NEXT, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank != 1)
        MPI_Send(NULL, 0, MPI_BYTE, PREVIOUS, 1, WORLD);
    for (int i = 0; rank == 1 && i < MESSAGES; i++)
        MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        printf("%d\n", data[0]);
}

// Rank 1 waits a second for a message, and rank 2 for room to send.
static void wait_long(void)
{
    static char data[65536];
    start_together();
    clock_t before = clock();
    if (rank == 0) {
        sleep(1);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 8; i++) {
        if (rank == 0)
            MPI_Recv(data, sizeof data, MPI_BYTE, 2, 0, WORLD, MPI_STATUS_IGNORE);
        else if (rank == 2)
            MPI_Send(data, sizeof data, MPI_BYTE, 0, 0, WORLD);
    }
    if (rank > 0)
        printf("%ld\n", (long)((clock() - before) * 1000 / CLOCKS_PER_SEC));
}

// One message of more than 2^32 bytes. The sender's pages are nearly all untouched, and so take no memory.
static void send_huge(void)
{
    const MPI_Count bytes = (INT64_C(1) << 32) + 4099, step = INT64_C(1) << 26;
    MPI_Count received = 0;
    MPI_Status status;
    start();
    unsigned char *data = calloc((size_t)bytes, 1);
    EXPECT(data);
    for (MPI_Count at = bytes - 1; rank == 0 && at >= 0; at -= step)
        data[at] = (unsigned char)(1 + at / step);
    if (rank == 0) {
        MPI_Send_c(data, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv_c(data, bytes, MPI_BYTE, 0, 0, WORLD, &status);
        for (MPI_Count at = bytes - 1; at >= 0; at -= step)
            EXPECT(data[at] == 1 + at / step && data[at - 1] == 0);
        MPI_Get_count_c(&status, MPI_BYTE, &received);
        printf("%lld\n", (long long)received);
    }
    free(data);
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(flood_that_must_be_queued),
                                    SCENARIO(flood_that_may_be_held_back),
                                    SCENARIO(flood_in_a_circle),
                                    SCENARIO(wait_long),
                                    SCENARIO(send_huge),
                                    {0}},
                argv);
}
