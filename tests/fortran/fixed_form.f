! mpif.h in fixed form: sentinels, statuses, strings, indices, and the
! attribute calls of MPI-1.
      program fixed_form
      implicit none
      include 'mpif.h'
      integer rank, ranks, total, ierror, which, key, copy, length
      integer requests(2), status(MPI_STATUS_SIZE), got(1), one(1)
      logical found
      character*40 name

      call MPI_Init(ierror)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
      call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)

      total = rank + 1
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &    MPI_COMM_WORLD, ierror)
      if (total .ne. ranks * (ranks + 1) / 2) error stop 'in place'

      requests(1) = MPI_REQUEST_NULL
      one(1) = rank
      call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &    MPI_COMM_WORLD, requests(2), ierror)
      call MPI_Send(one, 1, MPI_INTEGER, mod(rank + 1, ranks), 7,
     &    MPI_COMM_WORLD, ierror)
      call MPI_Waitany(2, requests, which, status, ierror)
      if (which .ne. 2) error stop 'index'
      if (status(MPI_SOURCE) .ne. got(1)) error stop 'source'
      if (status(MPI_TAG) .ne. 7) error stop 'tag'
      if (requests(2) .ne. MPI_REQUEST_NULL) error stop 'request'
      call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, ierror)
      if (which .ne. MPI_UNDEFINED) error stop 'no index'
      if (MPI_STATUS_IGNORE(MPI_TAG) .ne. 0) error stop 'ignored'

      call MPI_Comm_set_name(MPI_COMM_SELF, ' two words  ', ierror)
      name = repeat('x', 40)
      call MPI_Comm_get_name(MPI_COMM_SELF, name, length, ierror)
      if (name .ne. ' two words' .or. length .ne. 10) error stop 'name'

      call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &    ierror)
      call MPI_Attr_put(MPI_COMM_WORLD, key, -5, ierror)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
      call MPI_Attr_get(copy, key, total, found, ierror)
      if (.not. found .or. total .ne. -5) error stop 'attribute'
      call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, total, found,
     &    ierror)
      if (.not. found .or. total .lt. 32767) error stop 'tag bound'

      if (MPI_Wtime() .lt. 0) error stop 'time'
      call MPI_Finalize(ierror)
      end
