! Array sections with gaps, in calls that go on after they return. Each result is compared with the same
! assignment in Fortran.
program sections
  use mpi_f08
  implicit none
  integer, parameter :: n = 6
  integer, asynchronous :: from(n, n), to(n, n)
  integer :: wanted(n, n), base(n, n), rank, ranks, next, previous, i, round, ierror
  type(MPI_Request) :: requests(2)
  type(MPI_Datatype) :: every_other
  type(MPI_Win) :: window

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  base = reshape([(i, i = 1, n * n)], [n, n])
  from = base + 100 * rank

  call reset
  call MPI_Irecv(to(n:1:-1, 2), n, MPI_INTEGER, previous, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(from(3, :), int(n, MPI_COUNT_KIND), MPI_INTEGER, next, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  wanted(n:1:-1, 2) = base(3, :) + 100 * previous
  call compare('a row into a reversed column')

  call reset
  call MPI_Irecv(to(2:4, 1:5:2), 16, MPI_BYTE, previous, 0, MPI_COMM_WORLD, requests(1))
  to(4, 5) = -2
  call MPI_Send(from, 16, MPI_BYTE, next, 0, MPI_COMM_WORLD)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  wanted(2:4, 1) = base(1:3, 1) + 100 * previous
  wanted(2, 3) = base(4, 1) + 100 * previous
  wanted(4, 5) = -2
  call compare('the start of a block, as bytes')

  call reset
  call MPI_Sendrecv(from, 7, MPI_INTEGER, next, 0, to(5:1:-2, 2:6:2), 7, MPI_INTEGER, previous, 0, MPI_COMM_WORLD, &
                    MPI_STATUS_IGNORE)
  wanted(5:1:-2, 2:4:2) = reshape(base(:, 1), [3, 2]) + 100 * previous
  wanted(5, 6) = base(1, 2) + 100 * previous
  call compare('two columns of a grid and the start of a third')

  call reset
  call MPI_Type_vector(3, 1, 2, MPI_INTEGER, every_other)
  call MPI_Type_commit(every_other)
  call MPI_Irecv(to(1, :), 1, every_other, previous, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Send(from, 3, MPI_INTEGER, next, 0, MPI_COMM_WORLD)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  wanted(1, 1:5:2) = base(1:3, 1) + 100 * previous
  call compare('a vector type over a row')

  call reset
  call MPI_Iallgather(from(1, 1:3:2), 2, MPI_INTEGER, to(1:3:2, :), 2, MPI_INTEGER, MPI_COMM_WORLD, requests(1))
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  do i = 1, ranks
    wanted(1:3:2, i) = base(1, 1:3:2) + 100 * (i - 1)
  end do
  call compare('a nonblocking collective')

  call MPI_Allreduce_init(from(2, :), to(5, :), n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
  do round = 1, 2
    call reset
    from = base * round + 100 * rank
    call MPI_Start(requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    wanted(5, :) = base(2, :) * round + 100 * (ranks - 1)
    call compare('a persistent collective')
  end do
  call reset
  call MPI_Request_free(requests(1))
  call compare('freeing its request')

  call MPI_Win_create(from, 4_MPI_ADDRESS_KIND * n * n, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
  call MPI_Win_fence(0, window)
  call MPI_Get(to(4, :), n, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, n, MPI_INTEGER, window)
  call MPI_Win_fence(0, window)
  wanted(4, :) = base(:, 1) * 2 + 100 * next
  call compare('a one-sided get')

  call MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window)
  call MPI_Rget(to(2, 1:3), 3, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, 1, every_other, window, requests(1))
  call MPI_Win_unlock(next, window)
  wanted(2, 1:3) = wanted(4, 1:5:2)
  call compare('a get that an unlock completes')
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  call MPI_Win_free(window)

  call scalar_seen_after_waiting

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Send(from(1, :), n + 1, MPI_INTEGER, next, 0, MPI_COMM_WORLD, ierror)
  if (ierror /= MPI_ERR_BUFFER) error stop 'a count beyond the section'
  call MPI_Finalize()

contains
  subroutine scalar_seen_after_waiting
    integer :: value ! not ASYNCHRONOUS, as in most programs
    value = -1
    call MPI_Irecv(value, 1, MPI_INTEGER, rank, 1, MPI_COMM_WORLD, requests(1))
    if (value /= -1) error stop 'a message before it was sent'
    call MPI_Send(5, 1, MPI_INTEGER, rank, 1, MPI_COMM_WORLD)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (value /= 5) error stop 'a scalar was kept in a register'
  end subroutine

  subroutine reset
    to = -1
    wanted = -1
  end subroutine

  subroutine compare(what)
    character(*), intent(in) :: what
    if (any(to /= wanted)) error stop what
  end subroutine
end program
