// The standard ABI of MPI 5.0.
#pragma once

#include "abi/export.h"

#define ABI_NAME "standard"
#define ABI_HAS_OPTIONAL_TYPES true
#define ABI_FOLLOWING false
#define ABI_IS_LENIENT false

typedef intptr_t handle;
enum { INTEGER_HANDLE_BASE = 0x40000000, TYPE_HANDLE_SPACING = 1 };

// The count is in two halves, because a Fortran status is only aligned as an integer.
struct abi_status {
    int source, tag, error;
    int cancelled;
    uint32_t bytes_low, bytes_high;
    int unused[2];
};

// The common blocks of mpif.h and the modules.
#define EACH_COMMON(X)                                                                                       \
    X(int, dunlin_bottom_)                                                                                   \
    X(int, dunlin_in_place_)                                                                                 \
    X(int, dunlin_buffer_automatic_)                                                                         \
    X(struct abi_status, dunlin_status_ignore_)                                                              \
    X(struct abi_status, dunlin_statuses_ignore_)                                                            \
    X(int, dunlin_errcodes_ignore_)                                                                          \
    X(int, dunlin_unweighted_)                                                                               \
    X(int, dunlin_weights_empty_)                                                                            \
    X(char, dunlin_argv_null_)                                                                               \
    X(char, dunlin_argvs_null_)

#define FORTRAN_SENTINEL(name) ((void *)&dunlin_##name##_)
#define F08_SENTINEL FORTRAN_SENTINEL
