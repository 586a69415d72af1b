// The MPIX_ calls that programs built for Open MPI or MPICH import.
#include "abi/call.h"
#include "abi/convert.h"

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

static int refuse_recovery(const char *name, void *caller, handle comm)
{
    if (!call_enter(name, caller))
        return call_refuse(OBJECT_COMM);
    status refusal = fail(MPI_ERR_UNSUPPORTED_OPERATION,
                          "Dunlin ends a job when a rank fails, and has no calls to recover from that");
    return call_leave(refusal, object_of(IN_C, OBJECT_COMM, comm), OBJECT_COMM);
}

// Each begins with a communicator; the rest of its arguments do not matter.
#define DEFINE_RECOVERY_CALL(name)                                                                           \
    DEFINE_CALL(int, name, handle comm)                                                                      \
    {                                                                                                        \
        return refuse_recovery(#name, CALLER, comm);                                                         \
    }

DEFINE_RECOVERY_CALL(MPIX_Comm_ack_failed)
DEFINE_RECOVERY_CALL(MPIX_Comm_agree)
DEFINE_RECOVERY_CALL(MPIX_Comm_failure_ack)
DEFINE_RECOVERY_CALL(MPIX_Comm_failure_get_acked)
DEFINE_RECOVERY_CALL(MPIX_Comm_get_failed)
DEFINE_RECOVERY_CALL(MPIX_Comm_iagree)
DEFINE_RECOVERY_CALL(MPIX_Comm_is_revoked)
DEFINE_RECOVERY_CALL(MPIX_Comm_revoke)
DEFINE_RECOVERY_CALL(MPIX_Comm_shrink)
