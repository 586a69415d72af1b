! Heat flow on a square plate whose edges are held at zero. Each rank has a band of rows, and trades its
! edge rows with its neighbours while it computes the rest. A row is an array section with gaps.
!
!   mpifort -O2 heat.f90 -o heat && mpirun -n 4 ./heat
program heat
  use mpi_f08
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none
  integer, parameter :: n = 200, steps = 500
  real(real64), parameter :: angle = acos(-1.0_real64) / (n + 1), rate = 0.2_real64
  real(real64), allocatable, asynchronous :: old(:, :)
  real(real64), allocatable :: start(:, :), new(:, :)
  real(real64) :: error
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, first, last, above, below, step, i, j

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (ranks > n) error stop 'more ranks than rows'
  first = rank * n / ranks + 1
  last = (rank + 1) * n / ranks
  above = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  below = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)

  allocate (old(first - 1:last + 1, 0:n + 1), new(first:last, n), source=0.0_real64)
  start = reshape([((sin(i * angle) * sin(j * angle), i = first, last), j = 1, n)], shape(new))
  old(first:last, 1:n) = start

  do step = 1, steps
    call MPI_Irecv(old(first - 1, 1:n), n, MPI_REAL8, above, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(old(last + 1, 1:n), n, MPI_REAL8, below, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Isend(old(first, 1:n), n, MPI_REAL8, above, 0, MPI_COMM_WORLD, requests(3))
    call MPI_Isend(old(last, 1:n), n, MPI_REAL8, below, 0, MPI_COMM_WORLD, requests(4))
    call advance(first + 1, last - 1)
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    call advance(first, first)
    call advance(last, last)
    old(first:last, 1:n) = new
  end do

  ! This starting shape keeps its form, and shrinks by the same factor at every step.
  error = maxval(abs(new - start * (1 - 4 * rate * (1 - cos(angle)))**steps))
  call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD)
  if (rank == 0) print '(i0, a, i0, a, es8.1, 2a)', steps, ' steps on ', ranks, ' ranks, largest error', error, &
    ': ', trim(merge('correct', 'wrong  ', error < 1e-10_real64))
  call MPI_Finalize()
  if (.not. error < 1e-10_real64) error stop

contains
  subroutine advance(top, bottom)
    integer, intent(in) :: top, bottom
    new(top:bottom, :) = (1 - 4 * rate) * old(top:bottom, 1:n) + rate * ( &
      old(top - 1:bottom - 1, 1:n) + old(top + 1:bottom + 1, 1:n) + old(top:bottom, 0:n - 1) + old(top:bottom, 2:n + 1))
  end subroutine
end program
