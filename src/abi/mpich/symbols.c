// The symbols in MPICH's mpi.h that are not generated from spec/.
#include "abi/convert.h"

#undef MPI_UNWEIGHTED
#undef MPI_WEIGHTS_EMPTY
EXPORT int *const MPI_UNWEIGHTED = ABI_UNWEIGHTED;
EXPORT int *const MPI_WEIGHTS_EMPTY = ABI_WEIGHTS_EMPTY;
EXPORT void *const MPI_T_PVAR_ALL_HANDLES = ABI_T_PVAR_ALL_HANDLES;

EXPORT int MPIR_Dup_fn(UNUSED handle owner, UNUSED int key, UNUSED void *state, void *value, void **copy,
                       int *keep)
{
    *copy = value;
    *keep = true;
    return 0;
}

// This call makes no progress, and returns its answer in place of an error code.
DEFINE_CALL(int, MPIX_Request_is_complete, handle request_handle)
{
    engine_enter(MAIN_WORKER);
    const struct request *request = object_of(IN_C, OBJECT_REQUEST, request_handle);
    bool is_complete = !request || request->done;
    engine_unlock();
    return is_complete;
}
