! Begins a program for the interface that -DINTERFACE= names: 77 for mpif.h, 90 for `use mpi`, or 2008.
#if INTERFACE == 2008
  use mpi_f08
#define HANDLE(kind) type(kind)
#else
#if INTERFACE == 90
  use mpi
#endif
#define HANDLE(kind) integer
#endif
  implicit none
#if INTERFACE == 77
  include 'mpif.h'
#endif
