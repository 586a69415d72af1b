// What Open MPI's mpi.h names, beyond calls and the handles of spec/constants.tsv.
#include "abi/convert.h"

static int copy_value(UNUSED handle owner, UNUSED int key, UNUSED void *state, void *value, void **copy,
                      int *keep)
{
    *copy = value;
    *keep = true;
    return 0;
}

static int copy_nothing(UNUSED handle owner, UNUSED int key, UNUSED void *state, UNUSED void *value,
                        UNUSED void **copy, int *keep)
{
    *keep = false;
    return 0;
}

static int delete_nothing(UNUSED handle owner, UNUSED int key, UNUSED void *value, UNUSED void *state)
{
    return 0;
}

#define EXPORT_CALLBACKS(prefix)                                                                             \
    EXPORT_ALIAS(prefix##_DUP_FN, copy_value);                                                               \
    EXPORT_ALIAS(prefix##_NULL_COPY_FN, copy_nothing);                                                       \
    EXPORT_ALIAS(prefix##_NULL_DELETE_FN, delete_nothing)

EXPORT_CALLBACKS(OMPI_C_MPI);
EXPORT_CALLBACKS(OMPI_C_MPI_COMM);
EXPORT_CALLBACKS(OMPI_C_MPI_TYPE);
EXPORT_CALLBACKS(OMPI_C_MPI_WIN);

// Datatypes that no C or Fortran name reaches on Linux. A program that imports them loads; using them fails.
EXPORT char ompi_mpi_c_complex[512], ompi_mpi_c_short_float_complex[512], ompi_mpi_cxx_sfltcplex[512],
    ompi_mpi_ldblcplex[512], ompi_mpi_unavailable[512];
EXPORT char ompi_mpi_errors_throw_exceptions[1024];
