// ranks: 2
// Open MPI and MPICH both take up to 4 KB at the call, so programs reuse such buffers before they may.
#include "check.h"

enum { BYTES = 4096, ROUNDS = 300 };
static unsigned char data[2 * BYTES];

static void expect_all(const unsigned char *got, int bytes, int value)
{
    for (int i = 0; i < bytes; i++)
        EXPECT_EQUAL(got[i], value % 256);
}

// The rounds overflow the way to rank 1. As the first traffic, they also precede any connection.
static void send_rounds(int bytes, MPI_Datatype type, int (*start)(MPI_Datatype, MPI_Request *))
{
    static MPI_Request requests[ROUNDS];
    MPI_Type_commit(&type);
    for (int round = 0; rank == 0 && round < ROUNDS; round++) {
        memset(data, round, sizeof data);
        start(type, &requests[round]);
    }
    MPI_Type_free(&type);
    memset(data, 255, sizeof data);
    if (rank == 0)
        MPI_Waitall(ROUNDS, requests, MPI_STATUSES_IGNORE);
    for (int round = 0; rank == 1 && round < ROUNDS; round++) {
        MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_all(data, bytes, round);
    }
}

static int isend(MPI_Datatype type, MPI_Request *request)
{
    return MPI_Isend(data, 1, type, 1, 0, WORLD, request);
}

static int issend(MPI_Datatype type, MPI_Request *request)
{
    return MPI_Issend(data, 1, type, 1, 0, WORLD, request);
}

static int isendrecv(MPI_Datatype type, MPI_Request *request)
{
    return MPI_Isendrecv(data, 1, type, 1, 0, NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, request);
}

TEST(nonblocking_sends)
{
    int (*const starts[])(MPI_Datatype, MPI_Request *) = {isend, issend, isendrecv};
    for (int i = 0; i < 3; i++) {
        MPI_Datatype type;
        MPI_Type_contiguous(BYTES, MPI_BYTE, &type);
        send_rounds(BYTES, type, starts[i]);
        MPI_Type_vector(256, 4, 8, MPI_BYTE, &type);
        send_rounds(1024, type, starts[i]);
    }
}

TEST(each_start_of_a_persistent_send_takes_the_data_anew)
{
    MPI_Request request;
    MPI_Ssend_init(data, 8, MPI_BYTE, NEXT, 0, WORLD, &request);
    for (int round = 1; round < 4; round++) {
        unsigned char got[8];
        memset(data, round, 8);
        MPI_Start(&request);
        memset(data, 0, 8);
        MPI_Recv(got, 8, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_all(got, 8, round);
    }
    MPI_Request_free(&request);
}

TEST(puts_and_accumulates)
{
    static unsigned char memory[2048];
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    memset(data, 7, 1024);
    MPI_Put(data, 1024, MPI_BYTE, NEXT, 0, 1024, MPI_BYTE, window);
    MPI_Accumulate(data, 1024, MPI_UINT8_T, NEXT, 1024, 1024, MPI_UINT8_T, MPI_SUM, window);
    memset(data, 0, 1024);
    MPI_Win_fence(0, window);
    expect_all(memory, sizeof memory, 7);
    MPI_Win_free(&window);
}
