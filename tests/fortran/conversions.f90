! Calls whose arrays, strings or procedures need care on their way to a C function.
program conversions
  use mpi
  implicit none
  integer :: rank, ranks, e

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call types_by_peer
  call types_by_neighbour
  call member_types
  call some_requests
  call strings
  call generalized_request
  call MPI_Finalize(e)

contains
  subroutine types_by_peer
    integer :: values(ranks), ones(ranks), offsets(ranks), types(ranks), request, i
    ones = 1
    offsets = [(4 * i, i = 0, ranks - 1)]
    types = MPI_INTEGER
    values = [(10 * rank + i, i = 0, ranks - 1)]
    call MPI_Ialltoallw(MPI_IN_PLACE, [0], [0], [0], values, ones, offsets, types, MPI_COMM_WORLD, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    if (any(values /= [(10 * i + rank, i = 0, ranks - 1)])) error stop 'alltoallw'
  end subroutine

  subroutine types_by_neighbour
    integer :: ring, got(2), types(2)
    integer(MPI_ADDRESS_KIND) :: offsets(2) = [0, 4]
    types = MPI_INTEGER
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, e)
    call MPI_Neighbor_alltoallw([rank, rank], [1, 1], offsets, types, got, [1, 1], offsets, types, ring, e)
    if (any(got /= modulo([rank - 1, rank + 1], ranks))) error stop 'neighbours'
  end subroutine

  subroutine member_types
    integer :: pair, extent, integers(3), types(2)
    integer(MPI_ADDRESS_KIND) :: addresses(2)
    call MPI_Type_create_struct(2, [1, 3], [0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND], [MPI_REAL8, MPI_INTEGER], pair, e)
    call MPI_Type_get_contents(pair, 3, 2, 2, integers, addresses, types, e)
    call MPI_Type_struct(2, [1, 3], [0, 8], types, pair, e)
    call MPI_Type_extent(pair, extent, e)
    if (extent /= 24) error stop 'the addresses of MPI-1, which are default integers'
    if (any(integers /= [2, 1, 3]) .or. any(types /= [MPI_REAL8, MPI_INTEGER])) error stop 'contents'
  end subroutine

  subroutine some_requests
    integer :: requests(3), indices(3), statuses(MPI_STATUS_SIZE, 3), done, value
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(value, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, requests(3), e)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, e)
    call MPI_Waitsome(3, requests, done, indices, statuses, e)
    if (done /= 1 .or. indices(1) /= 3 .or. statuses(MPI_TAG, 1) /= 9) error stop 'waitsome'
    if (any(requests /= MPI_REQUEST_NULL)) error stop 'finished requests'
  end subroutine

  subroutine strings
    integer :: info, length
    character(8) :: text
    logical :: found
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, 'colour', 'crimson', e)
    length = 3
    call MPI_Info_get_string(info, 'colour', length, text, found, e)
    if (.not. found .or. text /= 'cri' .or. length /= 7) error stop 'a value that is cut short'
    call MPI_Info_get_nthkey(info, 0, text, e)
    if (text /= 'colour') error stop 'key'
  end subroutine

  subroutine generalized_request
    external query, release, cancel
    integer :: request, status(MPI_STATUS_SIZE)
    integer(MPI_ADDRESS_KIND), volatile :: state
    state = 11
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    if (status(MPI_TAG) /= 11 .or. state /= 0) error stop 'the callbacks of a request'
  end subroutine
end program

subroutine query(state, status, e)
  use mpi
  integer(MPI_ADDRESS_KIND) :: state
  integer :: status(MPI_STATUS_SIZE), e
  status(MPI_TAG) = int(state)
  e = MPI_SUCCESS
end subroutine

subroutine release(state, e)
  integer(8) :: state
  integer :: e
  state = 0
  e = 0
end subroutine

subroutine cancel
  error stop 'nothing was cancelled'
end subroutine
