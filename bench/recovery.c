// The last rank kills itself among barriers. Prints how long the slowest survivor then takes to revoke,
// shrink, and finish a barrier on what is left. It needs one host, whose clock the ranks share.
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

// Open MPI has the calls from version 5 on.
int main(int argc, char **argv)
{
    int rank = 0, size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    MPI_Comm comm, survivors;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    double death = microseconds() + 50000;
    MPI_Bcast(&death, 1, MPI_DOUBLE, 0, comm);
    while (MPI_Barrier(comm) == MPI_SUCCESS)
        if (rank == size - 1 && microseconds() >= death)
            raise(SIGKILL);
    MPIX_Comm_revoke(comm);
    MPIX_Comm_shrink(comm, &survivors);
    MPI_Barrier(survivors);
    double time = microseconds() - death;
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, survivors);
    if (rank == 0)
        printf("%d-ranks %.1f\n", size, time);
#endif
    return MPI_Finalize();
}
