// The ABI of MPICH 3 to 5, which Intel MPI shares.
#pragma once

#include "abi/export.h"

#define ABI_NAME "mpich"
#define ABI_HAS_OPTIONAL_TYPES true
#define ABI_FOLLOWING true
#define ABI_IS_LENIENT false

// User-created handles have both top bits set, which no predefined handle has.
typedef int handle;
enum { INTEGER_HANDLE_BASE = -0x40000000, TYPE_HANDLE_SPACING = 1 };

struct abi_status {
    uint32_t bytes_low;
    uint32_t cancelled : 1, bytes_high : 31;
    int source, tag, error;
};

struct first_common {
    int bottom, in_place;
    struct abi_status status_ignore;
};

struct second_common {
    struct abi_status statuses_ignore;
    int errcodes_ignore;
};

struct character_common {
    char argvs_null, argv_null;
};

// The common blocks of mpif.h and `use mpi`, and the variables of `use mpi_f08`.
#define EACH_COMMON(X)                                                                                       \
    X(struct first_common, mpipriv1_)                                                                        \
    X(struct second_common, mpipriv2_)                                                                       \
    X(struct character_common, mpiprivc_)                                                                    \
    X(int, mpifcmb5_)                                                                                        \
    X(int, mpifcmb9_)                                                                                        \
    X(int, mpifcmba_)                                                                                        \
    X(int, MPIR_F08_MPI_BOTTOM)                                                                              \
    X(int, MPIR_F08_MPI_IN_PLACE)                                                                            \
    X(int, __mpi_f08_link_constants_MOD_mpi_buffer_automatic)                                                \
    X(struct abi_status, MPIR_F08_MPI_STATUS_IGNORE_OBJ)                                                     \
    X(struct abi_status, MPIR_F08_MPI_STATUSES_IGNORE_OBJ)                                                   \
    X(int, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore)                                                 \
    X(int, __mpi_f08_link_constants_MOD_mpi_unweighted)                                                      \
    X(int, __mpi_f08_link_constants_MOD_mpi_weights_empty)                                                   \
    X(char, __mpi_f08_link_constants_MOD_mpi_argv_null)                                                      \
    X(char, __mpi_f08_link_constants_MOD_mpi_argvs_null)

#define FORTRAN_SENTINEL(name) ((void *)&FORTRAN_##name)
#define FORTRAN_bottom mpipriv1_.bottom
#define FORTRAN_in_place mpipriv1_.in_place
#define FORTRAN_buffer_automatic mpifcmba_
#define FORTRAN_status_ignore mpipriv1_.status_ignore
#define FORTRAN_statuses_ignore mpipriv2_.statuses_ignore
#define FORTRAN_errcodes_ignore mpipriv2_.errcodes_ignore
#define FORTRAN_unweighted mpifcmb5_
#define FORTRAN_weights_empty mpifcmb9_
#define FORTRAN_argv_null mpiprivc_.argv_null
#define FORTRAN_argvs_null mpiprivc_.argvs_null

#define F08_SENTINEL(name) ((void *)&F08_##name)
#define F08_bottom MPIR_F08_MPI_BOTTOM
#define F08_in_place MPIR_F08_MPI_IN_PLACE
#define F08_buffer_automatic __mpi_f08_link_constants_MOD_mpi_buffer_automatic
#define F08_status_ignore MPIR_F08_MPI_STATUS_IGNORE_OBJ
#define F08_statuses_ignore MPIR_F08_MPI_STATUSES_IGNORE_OBJ
#define F08_errcodes_ignore __mpi_f08_link_constants_MOD_mpi_errcodes_ignore
#define F08_unweighted __mpi_f08_link_constants_MOD_mpi_unweighted
#define F08_weights_empty __mpi_f08_link_constants_MOD_mpi_weights_empty
#define F08_argv_null __mpi_f08_link_constants_MOD_mpi_argv_null
#define F08_argvs_null __mpi_f08_link_constants_MOD_mpi_argvs_null
