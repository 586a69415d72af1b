// ranks: 2
// Libraries such as PT-Scotch call from two threads at once whatever the level, and Open MPI survives that.
#define THREAD_LEVEL MPI_THREAD_FUNNELED
#include "check.h"

#include <pthread.h>

static void *exchange(void *comm)
{
    for (int round = 0; round < 3000; round++) {
        int mine = round + rank, theirs = -1;
        MPI_Sendrecv(&mine, 1, MPI_INT, NEXT, 0, &theirs, 1, MPI_INT, PREVIOUS, 0, *(MPI_Comm *)comm,
                     MPI_STATUS_IGNORE);
        EXPECT_EQUAL(theirs, round + PREVIOUS);
    }
    return NULL;
}

TEST(a_second_thread_may_call_too)
{
    MPI_Comm comms[2];
    pthread_t second;
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_dup(WORLD, &comms[1]);
    pthread_create(&second, NULL, exchange, &comms[1]);
    exchange(&comms[0]);
    pthread_join(second, NULL);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}
