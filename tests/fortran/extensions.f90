! The other MPIs' extensions, called as their prebuilt programs call them.
program extensions
  use mpi
  implicit none
  integer :: rank, ranks, flag, copy, code, class, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call MPIX_Comm_shrink(MPI_COMM_WORLD, copy, ierror)
  flag = not(2**rank)
  call MPIX_Comm_agree(copy, flag, ierror)
  if (not(flag) /= 2**ranks - 1) error stop 'agree'

  call MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN, ierror)
  call MPIX_Comm_revoke(copy, code)
  call MPI_Barrier(copy, code)
  call MPI_Error_class(code, class, ierror)
  if (class /= MPIX_ERR_REVOKED) error stop 'revoke'
  call MPI_Finalize(ierror)
end program
