// Programs that strain one resource. The argument names one; the rank under strain prints what it used.
#define OWN_MAIN
#include "../mpi/check.h"

#include <sys/resource.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD

static void pause_for(long milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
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
    long before = peak_kilobytes();
    for (int i = 0; rank == 0 && i < messages; i++) {
        data[0] = i;
        MPI_Send(data, longs, MPI_LONG, 1, 0, WORLD);
    }
    if (rank == 2)
        pause_for(500);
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

// Rank 1 waits for rank 2, which waits for rank 0 to finish flooding rank 1.
static void flood_in_a_circle(void)
{
    static char data[65536];
    enum { MESSAGES = 200 };
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        MPI_Send(data, sizeof data, MPI_BYTE, 1, 0, WORLD);
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_BYTE, (rank + 1) % 3, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank != 1)
        MPI_Send(NULL, 0, MPI_BYTE, (rank + 2) % 3, 1, WORLD);
    for (int i = 0; rank == 1 && i < MESSAGES; i++)
        MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        printf("%d\n", MESSAGES);
}

// Rank 1 waits a second for a message, and rank 2 for room to send.
static void wait_long(void)
{
    static char data[65536];
    clock_t before = clock();
    if (rank == 0) {
        pause_for(1000);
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
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    EXPECT_EQUAL(argc, 2);
    MPI_Barrier(WORLD);
    if (strcmp(argv[1], "forced") == 0)
        flood(500000, 1, 0);
    else if (strcmp(argv[1], "busy") == 0)
        flood(50000, 1024, 2);
    else if (strcmp(argv[1], "circle") == 0)
        flood_in_a_circle();
    else if (strcmp(argv[1], "wait") == 0)
        wait_long();
    else
        send_huge();
    MPI_Finalize();
    return 0;
}
