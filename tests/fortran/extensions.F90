! The calls of fault tolerance, in a program that is written for Open MPI, or with -DPLAIN for MPICH.
program extensions
#if !defined(PLAIN) && INTERFACE == 2008
  use mpi_f08_ext
#elif !defined(PLAIN) && INTERFACE == 90
  use mpi_ext
#endif
#include "interface.inc"
#if !defined(PLAIN) && INTERFACE == 77
  include 'mpif-ext.h'
#endif
  HANDLE(MPI_Comm) :: copy
  HANDLE(MPI_Request) :: request
  integer :: rank, ranks, code, class, e
#if INTERFACE == 77
  integer, volatile :: flag
#else
  integer :: flag
#endif
  integer(MPI_ADDRESS_KIND) :: tolerant
  logical :: found, revoked

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
#ifndef PLAIN
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_FT, tolerant, found, e)
  if (OMPI_HAVE_MPI_EXT_FTMPI /= 1 .or. .not. found .or. tolerant /= 1) error stop 'attribute'
#endif
  call MPIX_Comm_shrink(MPI_COMM_WORLD, copy, e)
  flag = not(2**rank)
  call MPIX_Comm_iagree(copy, flag, request, e)
  call MPI_Wait(request, MPI_STATUS_IGNORE, e)
  if (not(flag) /= 2**ranks - 1) error stop 'iagree'

  call MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN, e)
#if INTERFACE == 2008
  call MPIX_Comm_revoke(copy)
#else
  call MPIX_Comm_revoke(copy, e)
#endif
  call MPIX_Comm_is_revoked(copy, revoked, e)
  call MPI_Barrier(copy, code)
  call MPI_Error_class(code, class, e)
  if (class /= MPIX_ERR_REVOKED .or. .not. revoked) error stop 'revoke'
  call MPI_Finalize(e)
end program
