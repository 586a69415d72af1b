// The ABI of Open MPI 3 to 5. Its predefined handles are the addresses of data symbols.
#pragma once

#include "abi/export.h"

#define ABI_NAME "openmpi"
#define ABI_HAS_OPTIONAL_TYPES false
#define ABI_FOLLOWING false
#define ABI_IS_LENIENT true

typedef intptr_t handle;
enum { INTEGER_HANDLE_BASE = 0x40000000, TYPE_HANDLE_SPACING = 512 };

// The count is in two halves, because a Fortran status is only aligned as an integer.
struct abi_status {
    int source, tag, error;
    int cancelled;
    uint32_t bytes_low, bytes_high;
};

// The common blocks of mpif.h and the modules.
#define EACH_COMMON(X)                                                                                       \
    X(int, mpi_fortran_bottom_)                                                                              \
    X(int, mpi_fortran_in_place_)                                                                            \
    X(int, mpi_fortran_buffer_automatic_)                                                                    \
    X(struct abi_status, mpi_fortran_status_ignore_)                                                         \
    X(struct abi_status, mpi_fortran_statuses_ignore_)                                                       \
    X(int, mpi_fortran_errcodes_ignore_)                                                                     \
    X(int, mpi_fortran_unweighted_)                                                                          \
    X(int, mpi_fortran_weights_empty_)                                                                       \
    X(char, mpi_fortran_argv_null_)                                                                          \
    X(char, mpi_fortran_argvs_null_)

#define FORTRAN_SENTINEL(name) ((void *)&mpi_fortran_##name##_)
#define F08_SENTINEL FORTRAN_SENTINEL
