! `use mpi_f08`, as far as all three MPIs have it, with attributes shared with shared_attributes.c.
module modern_callbacks
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
  interface
    integer(c_int) function read_and_replace(comm, key) bind(C)
      import
      integer(c_int), value :: comm, key
    end function
  end interface
contains
  subroutine multiply(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    call c_f_pointer(invec, in, [len])
    call c_f_pointer(inoutvec, inout, [len])
    if (datatype == MPI_INTEGER) inout = in * inout
  end subroutine
end module

program modern
  use modern_callbacks
  implicit none
  type(MPI_Comm) :: comm
  type(MPI_Op) :: op
  type(MPI_Status) :: status
  type(c_ptr) :: detached
  character, asynchronous :: pool(1000)
  integer :: rank, ranks, value, key, bytes, ierror
  integer(MPI_ADDRESS_KIND) :: attribute, address
  logical :: found

  call MPI_Init()
  call MPI_Comm_dup(comm=MPI_COMM_WORLD, newcomm=comm, ierror=ierror)
  if (ierror /= MPI_SUCCESS .or. comm == MPI_COMM_NULL) error stop 'duplicate'
  call MPI_Comm_rank(comm, rank)
  call MPI_Comm_size(comm, ranks)

  value = 2
  call MPI_Op_create(multiply, .true., op)
  call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, op, comm)
  if (value /= 2**ranks) error stop 'user operation'

  call MPI_Buffer_attach(pool, size(pool))
  call MPI_Bsend(rank, 1, MPI_INTEGER, rank, 3, comm)
  call MPI_Recv(value, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status)
  if (status%MPI_SOURCE /= rank .or. status%MPI_TAG /= 3) error stop 'status'
  call MPI_Buffer_detach(detached, bytes)
  call MPI_Get_address(pool, address)
  if (transfer(detached, address) /= address .or. bytes /= size(pool)) error stop 'pool'
  call MPI_Recv(value, 1, MPI_INTEGER, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE)
  if (MPI_STATUS_IGNORE%MPI_SOURCE /= 0) error stop 'ignored status'
  call MPI_Sizeof(attribute, bytes)
  if (bytes /= 8) error stop 'sizeof'

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(comm, key, 42_MPI_ADDRESS_KIND)
  if (read_and_replace(comm%MPI_VAL, key) /= 42) error stop 'attribute in C'
  call MPI_Comm_get_attr(comm, key, attribute, found)
  if (.not. found .or. attribute /= 17) error stop 'attribute from C'

  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, attribute, found)
  if (.not. found .or. attribute < 32767 .or. attribute > huge(0)) error stop 'tag bound'

  call MPI_Comm_free(comm)
  if (comm /= MPI_COMM_NULL) error stop 'freed handle'
  call MPI_Finalize()
end program
