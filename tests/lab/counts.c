// Counts what 100 messages of a ping-pong cost rxe0, which both ranks use: sends, and rank 0's registrations
// and copies. It sends half of them and receives half, so its copies are those of both ends of 50.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#endif
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char data[1 << 20];

static long sends(void)
{
    char line[32] = "";
    usleep(50000); // the kernel repeats its last reading until its clock has ticked
    FILE *file = fopen("/sys/class/infiniband/rxe0/ports/1/hw_counters/rdma_recvs", "r");
    if (!file || !fgets(line, sizeof line, file))
        MPI_Abort(MPI_COMM_WORLD, 1);
    fclose(file);
    return strtol(line, NULL, 10);
}

static void bounce(int rank, int bytes, int messages)
{
    for (int i = 0; i < messages; i++)
        if (i % 2 == rank)
            MPI_Send(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    const int sizes[] = {8, 512, 4 << 10, 32 << 10, 128 << 10, 1 << 20};
    const long *registrations = dlsym(RTLD_DEFAULT, "verbs_registrations");
    const long *copied = dlsym(RTLD_DEFAULT, "copied_bytes");
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        bounce(rank, sizes[i], 100); // to reach the steady state
        long sends_before = sends(), registrations_before = *registrations, copied_before = *copied;
        bounce(rank, sizes[i], 100);
        if (rank == 0)
            printf("%d bytes: %ld sends, %ld registrations, %.0f copies each\n", sizes[i],
                   sends() - sends_before, *registrations - registrations_before,
                   (double)(*copied - copied_before) / 50 / sizes[i]);
    }
    MPI_Finalize();
    return *registrations == 0; // then they are not being counted
}
