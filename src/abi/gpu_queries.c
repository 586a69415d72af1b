// The calls that ask whether buffers may be in a GPU's memory.
#include "abi/call.h"
#include "abi/export.h"
#include "base/settings.h"
#include "device/device.h"

// Programs ask before MPI_Init too.
static bool supports(const char *kind)
{
    engine_enter(EVERY_WORKER);
    bool supported = settings_load() == OK && memory_kind_works(kind);
    engine_unlock();
    return supported;
}

#define DEFINE_DEVICE_QUERY(name, kind)                                                                      \
    DEFINE_CALL(int, name, void)                                                                             \
    {                                                                                                        \
        return supports(kind);                                                                               \
    }

DEFINE_DEVICE_QUERY(MPIX_Query_cuda_support, "cuda")
DEFINE_DEVICE_QUERY(MPIX_Query_hip_support, "rocm")
DEFINE_DEVICE_QUERY(MPIX_Query_rocm_support, "rocm")
DEFINE_DEVICE_QUERY(MPIX_Query_ze_support, "level_zero")

DEFINE_CALL(int, MPIX_GPU_query_support, int device_kind, int *is_supported)
{
    // In the order of MPIX_GPU_SUPPORT_CUDA, _ZE and _HIP.
    static const char *const kinds[] = {"cuda", "level_zero", "rocm"};
    call_begin("MPIX_GPU_query_support", CALLER);
    if (!is_supported)
        return call_leave_unlocked(explain_null_argument("is_supported"));
    if ((size_t)device_kind >= LENGTH(kinds))
        return call_leave_unlocked(fail(MPI_ERR_ARG, "%d is not a kind of GPU", device_kind));
    *is_supported = supports(kinds[device_kind]);
    return 0;
}
