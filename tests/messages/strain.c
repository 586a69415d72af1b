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

enum { FLOOD, LAST, NEVER };

static void send_flood(int messages, int longs, int to)
{
    static long data[1024];
    for (int i = 0; i < messages; i++) {
        data[0] = i;
        MPI_Send(data, longs, MPI_LONG, to, FLOOD, WORLD);
    }
}

// It calls `between`, unless that is NULL, before each receive.
static void receive_flood(int messages, int longs, int from, void (*between)(void))
{
    static long data[1024];
    for (int i = 0; i < messages; i++) {
        if (between)
            between();
        MPI_Recv(data, longs, MPI_LONG, from, FLOOD, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(data[0], i);
    }
}

// Rank 0 floods rank 1, which first waits for one message from `other`, and names it as `source`.
static void flood(int messages, int longs, int other, int source)
{
    start_together();
    long before = peak_kilobytes();
    if (rank == 0)
        send_flood(messages, longs, 1);
    if (rank == 2)
        usleep(500000);
    if (rank == other)
        MPI_Send(NULL, 0, MPI_LONG, 1, LAST, WORLD);
    if (rank != 1)
        return;
    MPI_Recv(NULL, 0, MPI_LONG, source, LAST, WORLD, MPI_STATUS_IGNORE);
    receive_flood(messages, longs, 0, NULL);
    printf("%ld\n", peak_kilobytes() - before);
}

static void flood_that_must_be_queued(void)
{
    flood(500000, 1, 0, 0);
}

static void flood_while_another_is_named(void)
{
    flood(25000, 1024, 2, 2);
}

static void flood_under_a_wildcard(void)
{
    flood(25000, 1024, 2, MPI_ANY_SOURCE);
}

// Each of these probes takes in many messages, for the one that is then received.
static void probe_in_vain(void)
{
    int found = 0;
    for (int i = 0; i < 4; i++)
        MPI_Iprobe(i % 2 ? MPI_ANY_SOURCE : 0, NEVER, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
}

static void flood_a_prober_with_receives_posted(void)
{
    enum { MESSAGES = 25000 };
    MPI_Request requests[2];
    start_together();
    long before = peak_kilobytes();
    if (rank == 0) {
        send_flood(MESSAGES, 1024, 1);
        MPI_Send(NULL, 0, MPI_LONG, 1, LAST, WORLD);
        MPI_Send(NULL, 0, MPI_LONG, 1, LAST, WORLD);
        return;
    }
    MPI_Irecv(NULL, 0, MPI_LONG, MPI_ANY_SOURCE, LAST, WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_LONG, 0, LAST, WORLD, &requests[1]);
    receive_flood(MESSAGES, 1024, 0, probe_in_vain);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    printf("%ld\n", peak_kilobytes() - before);
}

// The trickle alone would take over five minutes to let these through.
enum { CIRCLE_MESSAGES = 10000 };

static void all_send_then_all_receive(void)
{
    start_together();
    send_flood(CIRCLE_MESSAGES, 1024, NEXT);
    receive_flood(CIRCLE_MESSAGES, 1024, PREVIOUS, NULL);
    printf("%d\n", CIRCLE_MESSAGES);
}

// Rank 1 waits for rank 2, which waits for rank 0 to finish flooding rank 1.
static void flood_in_a_circle(void)
{
    start_together();
    if (rank == 0)
        send_flood(CIRCLE_MESSAGES, 1024, 1);
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_BYTE, NEXT, LAST, WORLD, MPI_STATUS_IGNORE);
    if (rank != 1)
        MPI_Send(NULL, 0, MPI_BYTE, PREVIOUS, LAST, WORLD);
    if (rank == 1) {
        receive_flood(CIRCLE_MESSAGES, 1024, 0, NULL);
        printf("%d\n", CIRCLE_MESSAGES);
    }
}

static void poll_for_the_end_of_a_flood(void)
{
    enum { MESSAGES = 3000 };
    start_together();
    if (rank == 0) {
        send_flood(MESSAGES, 1024, 1);
        MPI_Send(NULL, 0, MPI_LONG, 1, LAST, WORLD);
        return;
    }
    for (int found = 0; !found;)
        MPI_Iprobe(0, LAST, WORLD, &found, MPI_STATUS_IGNORE);
    receive_flood(MESSAGES, 1024, 0, NULL);
    MPI_Recv(NULL, 0, MPI_LONG, 0, LAST, WORLD, MPI_STATUS_IGNORE);
    printf("%d\n", MESSAGES);
}

static long address_space_bytes(void)
{
    char pages[64] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fgets(pages, sizeof pages, file));
    fclose(file);
    return strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
}

// Prints how much address space each takes.
static void queue_messages_of_17_kb(void)
{
    enum { MESSAGES = 200 };
    static char data[17 << 10];
    start_together();
    long before = address_space_bytes();
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        MPI_Send(data, sizeof data, MPI_BYTE, 1, i, WORLD);
    if (rank != 1)
        return;
    MPI_Probe(0, MESSAGES - 1, WORLD, MPI_STATUS_IGNORE);
    printf("%ld\n", (address_space_bytes() - before) / MESSAGES);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(data, sizeof data, MPI_BYTE, 0, i, WORLD, MPI_STATUS_IGNORE);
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
                                    SCENARIO(flood_while_another_is_named),
                                    SCENARIO(flood_under_a_wildcard),
                                    SCENARIO(flood_a_prober_with_receives_posted),
                                    SCENARIO(all_send_then_all_receive),
                                    SCENARIO(poll_for_the_end_of_a_flood),
                                    SCENARIO(queue_messages_of_17_kb),
                                    SCENARIO(flood_in_a_circle),
                                    SCENARIO(wait_long),
                                    SCENARIO(send_huge),
                                    {0}},
                argv);
}
