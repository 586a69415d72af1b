! A few calls, for a profiling tool to see.
program traced
#include "interface.inc"
  integer :: value = 1, e
  call MPI_Init(e)
  call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call PMPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Pcontrol(3)
  call MPI_Finalize(e)
end program
