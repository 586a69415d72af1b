// The symbols in Open MPI's mpi.h that are not generated from spec/.
#include "abi/call.h"
#include "abi/convert.h"
#include "op/op.h"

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

// MPI::Op::Init creates an operation from an adapter in libmpi_cxx, and then names the function to adapt.
static void (*cxx_adapter)(const void *in, void *inout, int *count, handle *type, user_function function);

static void invoke_cxx_reduce(user_function function, const void *in, void *inout, int64_t count,
                              struct datatype *type)
{
    handle type_handle = handle_of(IN_C, OBJECT_DATATYPE, type);
    struct call outer = callback_begin();
    cxx_adapter(in, inout, &(int){(int)count}, &type_handle, function);
    callback_end(outer);
}

EXPORT void ompi_op_set_cxx_callback(handle op_handle, user_function function)
{
    engine_enter(MAIN_WORKER);
    struct op *op = object_of(IN_C, OBJECT_OP, op_handle);
    if (op) {
        if (!cxx_adapter)
            cxx_adapter = (__typeof__(cxx_adapter))op->user.function;
        op->user = (struct reduce_callback){function, invoke_cxx_reduce};
    }
    engine_unlock();
}
