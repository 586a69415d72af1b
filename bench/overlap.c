// Prints the microseconds that two ranks spend inside MPI for a long nonblocking operation: when they wait
// for it at once, and when they first sleep, as they would while a GPU works. The difference was done
// meanwhile.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { COUNT = 6 << 17, SAMPLES = 5, SLEEP_NANOSECONDS = 25000000 };
enum operation { EXCHANGE, ALLREDUCE, ALLTOALL, OPERATIONS };

static int rank;
static double *outgoing, *incoming;

static void start(enum operation operation, MPI_Request *requests)
{
    requests[1] = MPI_REQUEST_NULL;
    if (operation == ALLREDUCE) {
        MPI_Iallreduce(outgoing, incoming, COUNT, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD, requests);
    } else if (operation == ALLTOALL) {
        MPI_Ialltoall(outgoing, COUNT / 2, MPI_DOUBLE, incoming, COUNT / 2, MPI_DOUBLE, MPI_COMM_WORLD,
                      requests);
    } else {
        MPI_Irecv(incoming, COUNT, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, requests);
        MPI_Isend(outgoing, COUNT, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, requests + 1);
    }
}

static double seconds_inside(enum operation operation, int sleeps)
{
    static int value;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    value++;
    for (int i = 0; i < COUNT; i++)
        outgoing[i] = value;
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    start(operation, requests);
    seconds += MPI_Wtime();
    if (sleeps)
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, NULL);
    seconds -= MPI_Wtime();
    MPI_Waitall(2, requests, statuses);
    seconds += MPI_Wtime();
    for (int i = 0; i < COUNT; i++)
        if (incoming[i] != value)
            MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

int main(void)
{
    static const char *const names[] = {"exchange", "allreduce", "alltoall"};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    outgoing = calloc(COUNT, sizeof(double));
    incoming = calloc(COUNT, sizeof(double));
    for (enum operation operation = EXCHANGE; operation < OPERATIONS; operation++) {
        seconds_inside(operation, 0);
        for (int sample = 0; sample < 2 * SAMPLES; sample++) {
            int sleeps = sample >= SAMPLES;
            double seconds = seconds_inside(operation, sleeps);
            if (rank == 0)
                printf("%s-%s %g\n", names[operation], sleeps ? "after-sleep" : "at-once", 1e6 * seconds);
        }
    }
    MPI_Finalize();
    return 0;
}
