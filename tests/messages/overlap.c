// Rank 0 starts a long operation, and stays away from MPI until rank 1 says, through a file, that its own
// side is complete. So each scenario ends only if the operation moves in the background.
#include "comm/scenarios.h"

#include <fcntl.h>
#include <unistd.h>

enum { INTS = 1 << 20, ROUNDS = 3 };
static int out[INTS], in[INTS];

// Rank 0 sleeps in the first round, and keeps its core busy in the others. In the last, rank 1 only polls.
static void complete_apart(MPI_Request *request, int round)
{
    char name[32];
    snprintf(name, sizeof name, "done-%d", round);
    while (rank == 0 && access(name, F_OK) != 0)
        if (round == 0)
            usleep(1000);
    for (int done = round < ROUNDS - 1; !done;)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (rank == 1)
        close(creat(name, 0600));
}

static void fill(int round)
{
    for (int i = 0; i < INTS; i++)
        out[i] = i + rank + round;
}

static void message_from(int sender)
{
    start();
    MPI_Request request;
    if (rank == sender)
        MPI_Send_init(out, INTS, MPI_INT, NEXT, 0, WORLD, &request);
    else
        MPI_Recv_init(in, INTS, MPI_INT, NEXT, 0, WORLD, &request);
    for (int round = 0; round < ROUNDS; round++) {
        fill(round);
        MPI_Start(&request);
        complete_apart(&request, round);
        for (int i = 0; i < INTS && rank != sender; i++)
            EXPECT_EQUAL(in[i], i + sender + round);
    }
    MPI_Request_free(&request);
}

static void sending(void)
{
    message_from(0);
}

static void receiving(void)
{
    message_from(1);
}

static void reducing(void)
{
    start();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        fill(round);
        MPI_Iallreduce(out, in, INTS, MPI_INT, MPI_SUM, WORLD, &request);
        complete_apart(&request, round);
        for (int i = 0; i < INTS; i++)
            EXPECT_EQUAL(in[i], 2 * (i + round) + 1);
    }
}

// The pauses are about as long as the thread's interval, so that it takes over and hands back at any point.
static void coming_and_going(void)
{
    start();
    uint64_t seed = (uint64_t)rank;
    for (int round = 0; round < 150; round++) {
        int count = INTS / 16 + round * 1000, sum = 0;
        MPI_Request requests[2];
        out[count - 1] = round + rank;
        MPI_Irecv(in, count, MPI_INT, NEXT, 0, WORLD, &requests[0]);
        MPI_Isend(out, count, MPI_INT, NEXT, 0, WORLD, &requests[1]);
        usleep((useconds_t)random_below(&seed, 4000));
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQUAL(sum, 2 * round);
        EXPECT_EQUAL(in[count - 1], round + NEXT);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    return play(
        (struct scenario[]){
            SCENARIO(sending), SCENARIO(receiving), SCENARIO(reducing), SCENARIO(coming_and_going), {0}},
        argv);
}
