// ranks: 1 2 3
// Messages under MPI_THREAD_MULTIPLE, and threads that sleep in the engine while others use it.
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "check.h"

#include <pthread.h>
#include <time.h>

enum { THREADS = 4 };

static void in_threads(void *(*body)(void *number))
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, body, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void pause_until_others_sleep(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

static void *pass_round_the_ring(void *number)
{
    enum { INTS = 40000 };
    int tag = *(int *)number, *out = calloc((size_t)2 * INTS, sizeof(int)), *in = out + INTS;
    uint64_t seed = (uint64_t)tag;
    for (int round = 0; round < 200; round++) {
        int count = 1 + (int)random_below(&seed, round % 10 ? 20 : INTS);
        MPI_Request request;
        MPI_Message message;
        out[count - 1] = round * 100 + tag;
        MPI_Isend(out, count, MPI_INT, NEXT, tag, WORLD, &request);
        if (round % 2) {
            MPI_Recv(in, INTS, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Mprobe(PREVIOUS, tag, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(in, INTS, MPI_INT, &message, MPI_STATUS_IGNORE);
        }
        EXPECT_EQUAL(in[count - 1], round * 100 + tag);
        for (int done = 0; !done;)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    free(out);
    return NULL;
}

TEST(threads_exchange_messages_side_by_side)
{
    in_threads(pass_round_the_ring);
}

static void *wake_one_after_another(void *number)
{
    int own = *(int *)number, token = 0;
    if (own == 0)
        pause_until_others_sleep();
    else
        MPI_Recv(&token, 1, MPI_INT, PREVIOUS, own, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(token++, own);
    if (own + 1 < THREADS)
        MPI_Ssend(&token, 1, MPI_INT, NEXT, own + 1, WORLD);
    return NULL;
}

TEST(a_message_wakes_whichever_thread_waits_for_it)
{
    in_threads(wake_one_after_another);
}

static MPI_Request never_sent[THREADS];

static void *wait_or_cancel(void *number)
{
    int own = *(int *)number, cancelled = 0;
    MPI_Request request = never_sent[own];
    MPI_Status status;
    if (own == 0) {
        pause_until_others_sleep();
        for (int i = 0; i < THREADS; i++)
            MPI_Cancel(&never_sent[i]);
    }
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled);
    return NULL;
}

TEST(a_cancel_wakes_the_thread_that_waits)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Irecv(NULL, 0, MPI_INT, PREVIOUS, i, WORLD, &never_sent[i]);
    in_threads(wait_or_cancel);
}

static MPI_Comm comms[THREADS];

static void *reduce_on_own_communicator(void *number)
{
    int own = *(int *)number;
    for (int round = 0; round < 100; round++) {
        int sum = own + round;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[own]);
        EXPECT_EQUAL(sum, size * (own + round));
    }
    return NULL;
}

TEST(threads_run_collectives_side_by_side)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    in_threads(reduce_on_own_communicator);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}
