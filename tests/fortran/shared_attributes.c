// The C half of modern.f90.
#include <mpi.h>

int read_and_replace(MPI_Fint fortran_comm, int key)
{
    MPI_Comm comm = MPI_Comm_f2c(fortran_comm);
    MPI_Aint *stored = 0;
    int found = 0;
    MPI_Comm_get_attr(comm, key, &stored, &found);
    int value = found ? (int)*stored : -1;
    MPI_Comm_set_attr(comm, key, (void *)17);
    return value;
}
