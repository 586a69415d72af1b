! MPI_Sizeof agrees with the compiler about each type, in scalars and arrays.
#define CHECK(x, bits) call MPI_Sizeof(x, bytes, e); if (8 * bytes /= bits) error stop __LINE__
program sizeof
#include "interface.inc"
  integer(1) :: tiny(2, 2)
  integer(8) :: long
  integer(16) :: longer(1)
  logical(2) :: truth(3)
  real :: single(4, 4, 4)
  real(selected_real_kind(18)) :: extended
  real(16) :: quadruple(2)
  complex(8) :: seven(1, 1, 1, 1, 1, 1, 2)
  character(5) :: word
  integer :: bytes, e

  call MPI_Init(e)
  CHECK(tiny, storage_size(tiny))
  CHECK(long, storage_size(long))
  CHECK(longer, storage_size(longer))
  CHECK(truth, storage_size(truth))
  CHECK(single(1, ::2, :), storage_size(single))
  CHECK(extended, storage_size(extended))
  CHECK(quadruple, storage_size(quadruple))
  CHECK(seven, storage_size(seven))
  CHECK(word, 8)
  call MPI_Finalize(e)
end program
