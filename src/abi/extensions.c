// The MPIX_ calls that programs built for Open MPI or MPICH import. Those for recovering from a failed rank
// are left out on purpose: mpi4py looks for them, and has its own that work where they are missing.
#include "abi/call.h"
#include "abi/export.h"

// No kind of device memory is supported.
#define DEFINE_DEVICE_QUERY(name)                                                                            \
    DEFINE_CALL(int, name, void)                                                                             \
    {                                                                                                        \
        return 0;                                                                                            \
    }

DEFINE_DEVICE_QUERY(MPIX_Query_cuda_support)
DEFINE_DEVICE_QUERY(MPIX_Query_hip_support)
DEFINE_DEVICE_QUERY(MPIX_Query_rocm_support)
DEFINE_DEVICE_QUERY(MPIX_Query_ze_support)

DEFINE_CALL(int, MPIX_GPU_query_support, UNUSED int device_kind, int *is_supported)
{
    call_begin("MPIX_GPU_query_support", CALLER);
    if (!is_supported)
        return call_leave_unlocked(explain_null_argument("is_supported"));
    *is_supported = 0;
    return 0;
}
