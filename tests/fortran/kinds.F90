! Sums variables of the type VARIABLE as DATATYPE, or through a struct of it with -DSTRUCT.
program kinds
#include "interface.inc"
  VARIABLE :: values(2)
  HANDLE(MPI_Datatype) :: struct
  integer(MPI_INTEGER_KIND) :: e, two = 2
  real(8) :: start

  call MPI_Init(e)
  start = MPI_Wtime()
#ifdef STRUCT
  call MPI_Type_create_struct(two, [1, 1], [0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND], [DATATYPE, MPI_BYTE], struct, e)
#endif
  values = 21
  call MPI_Allreduce(MPI_IN_PLACE, values, two, DATATYPE, MPI_SUM, MPI_COMM_WORLD, e)
  if (any(values /= 42)) error stop 'a wrong sum'
  if (.not. (MPI_Wtime() >= start .and. MPI_Wtime() - start < 1000)) error stop 'a wrong time'
  call MPI_Finalize(e)
end program
