! Each sentinel is recognised. One that is not would be read or written as a variable.
program sentinels
#include "interface.inc"
  HANDLE(MPI_Comm) :: parent, children, graph
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Info) :: infos(1)
  integer, volatile :: value
  integer :: rank, sources, destinations, e
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: weighted
  character(1024) :: command(1)

  call MPI_Init(e)
  call MPI_Comm_get_parent(parent, e)
  if (parent /= MPI_COMM_NULL) then
    if (command_argument_count() /= 0) error stop 'MPI_ARGV_NULL'
    call MPI_Comm_disconnect(parent, e)
    call MPI_Finalize(e)
    stop
  end if
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)

  value = 21
  call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (value /= 42) error stop 'MPI_IN_PLACE'

  value = 7 + rank
  call MPI_Get_address(value, address(1), e)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
  call MPI_Type_commit(absolute, e)
  call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD, e)
  if (value /= 7) error stop 'MPI_BOTTOM'

  call MPI_Sendrecv(rank, 1, MPI_INTEGER, rank, 5, value, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
  if (any(transfer(MPI_STATUS_IGNORE, [0]) /= 0)) error stop 'MPI_STATUS_IGNORE'
  call MPI_Irecv(value, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, requests(1), e)
  call MPI_Isend(rank, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, requests(2), e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  if (any(transfer(MPI_STATUSES_IGNORE, [0]) /= 0)) error stop 'MPI_STATUSES_IGNORE'

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., graph, e)
  call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, e)
  if (weighted) error stop 'MPI_UNWEIGHTED'

  call get_command_argument(0, command(1))
  MPI_ERRCODES_IGNORE = -1
  call MPI_Comm_spawn(command(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
  if (MPI_ERRCODES_IGNORE(1) /= -1) error stop 'MPI_ERRCODES_IGNORE'
  call MPI_Comm_disconnect(children, e)
  infos = MPI_INFO_NULL
  call MPI_Comm_spawn_multiple(1, command, MPI_ARGVS_NULL, [1], infos, 0, MPI_COMM_WORLD, children, &
                               MPI_ERRCODES_IGNORE, e)
  call MPI_Comm_disconnect(children, e)
  call MPI_Finalize(e)
end program
