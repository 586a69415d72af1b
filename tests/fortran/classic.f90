! `use mpi`: several buffer types in one file, callbacks, info strings, errors and spawning.
module classic_callbacks
  use mpi
  implicit none
  integer :: last_error = 0
contains
  subroutine keep_larger_magnitude(in, inout, length, datatype)
    integer :: length, datatype
    double precision :: in(length), inout(length)
    if (datatype /= MPI_DOUBLE_PRECISION) error stop 'type in a reduction'
    where (abs(in) > abs(inout)) inout = in
  end subroutine

  subroutine note_error(comm, code)
    integer :: comm, code
    if (comm == MPI_COMM_SELF) last_error = code
  end subroutine
end module

program classic
  use classic_callbacks
  implicit none
  integer :: rank, ranks, parent, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call MPI_Comm_get_parent(parent, ierror)
  if (parent == MPI_COMM_NULL) then
    call reductions
    call absolute_addresses
    call info_strings
    call errors
    call spawn
  else
    call check_arguments
  end if
  call MPI_Finalize(ierror)

contains
  subroutine reductions
    double precision :: value, pair(2)
    complex :: number
    logical :: last
    integer :: op, bytes, datatype
    value = (-1)**rank * (rank + 1)
    call MPI_Op_create(keep_larger_magnitude, .true., op, ierror)
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE_PRECISION, op, MPI_COMM_WORLD, ierror)
    if (nint(value) /= (-1)**(ranks - 1) * ranks) error stop 'user operation'
    pair = [dble(-rank), dble(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, ierror)
    if (nint(pair(2)) /= ranks - 1) error stop 'location'
    last = rank == ranks - 1
    call MPI_Allreduce(MPI_IN_PLACE, last, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, ierror)
    if (.not. last) error stop 'logical'
    call MPI_Sizeof(number, bytes, ierror)
    if (bytes /= 8) error stop 'sizeof'
    call MPI_Type_create_f90_real(15, MPI_UNDEFINED, datatype, ierror)
    value = 1
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, datatype, MPI_SUM, MPI_COMM_WORLD, ierror)
    if (nint(value) /= ranks) error stop 'parameterised type'
  end subroutine

  subroutine absolute_addresses
    integer, volatile :: value
    integer :: datatype
    integer(MPI_ADDRESS_KIND) :: address(1)
    value = 40 + rank
    call MPI_Get_address(value, address(1), ierror)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, datatype, ierror)
    call MPI_Type_commit(datatype, ierror)
    call MPI_Bcast(MPI_BOTTOM, 1, datatype, 0, MPI_COMM_WORLD, ierror)
    if (value /= 40) error stop 'bottom'
  end subroutine

  subroutine info_strings
    integer :: info
    logical :: found
    character(8) :: value
    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, '  colour ', ' red ', ierror)
    value = 'xxxxxxxx'
    call MPI_Info_get(info, 'shade', 8, value, found, ierror)
    if (found) error stop 'missing key'
    call MPI_Info_get(info, 'colour', 8, value, found, ierror)
    if (.not. found .or. value /= 'red') error stop 'blanks'
    call MPI_Info_free(info, ierror)
  end subroutine

  subroutine errors
    integer :: handler
    call MPI_Comm_create_errhandler(note_error, handler, ierror)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, 5, 0, MPI_COMM_SELF, ierror)
    if (ierror /= last_error) error stop 'handler'
    call MPI_Error_class(last_error, handler, ierror)
    if (handler /= MPI_ERR_RANK) error stop 'class'
  end subroutine

  subroutine spawn
    character(1024) :: commands(2)
    character(12) :: arguments(2, 3)
    integer :: children, codes(2)
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = [character(12) :: 'two words', 'more', ' ']
    arguments(2, :) = [character(12) :: ' one', ' ', 'unseen']
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, codes, ierror)
    if (any(codes /= MPI_SUCCESS)) error stop 'spawn'
    call MPI_Comm_disconnect(children, ierror)
  end subroutine

  subroutine check_arguments
    character(12) :: first
    call get_command_argument(1, first)
    if (command_argument_count() /= 2 - rank) error stop 'number of arguments'
    if (first /= merge('two words', 'one      ', rank == 0)) error stop 'argument'
    call MPI_Comm_disconnect(parent, ierror)
  end subroutine
end program
