// Prints the microseconds for each message that one rank sends to itself, from one thread and from two, each
// on a communicator of its own. If they do not hinder each other, the second figure is half the first.
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { THREADS_MAX = 2, MESSAGES = 50000, SAMPLES = 3 };

static void *send_to_self(void *subject)
{
    MPI_Comm comm = *(MPI_Comm *)subject;
    for (long sent = 0, received = -1; sent < MESSAGES; sent++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Irecv(&received, 1, MPI_LONG, 0, 0, comm, &request);
        MPI_Send(&sent, 1, MPI_LONG, 0, 0, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (received != sent)
            MPI_Abort(comm, 1);
    }
    return NULL;
}

static double microseconds_each(MPI_Comm *comms, int count)
{
    pthread_t threads[THREADS_MAX];
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, send_to_self, &comms[i]);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 1e6 * (MPI_Wtime() - start) / (count * MESSAGES);
}

int main(void)
{
    int level = MPI_THREAD_SINGLE;
    MPI_Comm comms[THREADS_MAX];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    if (level != MPI_THREAD_MULTIPLE)
        MPI_Abort(MPI_COMM_WORLD, 1);

    // The launcher may have bound the rank to one core.
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);

    for (int i = 0; i < THREADS_MAX; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int sample = 0; sample < SAMPLES; sample++)
        for (int count = 1; count <= THREADS_MAX; count++)
            printf("%d-thread%s %g\n", count, count > 1 ? "s" : "", microseconds_each(comms, count));
    MPI_Finalize();
    return 0;
}
