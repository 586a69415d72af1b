// Preloaded, it gives the adapter a completion queue that rxm's usual sizes would outgrow at three ranks, as
// they outgrow Soft-RoCE's at 128.
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

enum { COMPLETIONS = 600 };

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

// Whoever loads libibverbs by name finds the functions below first.
void *dlopen(const char *file, int mode)
{
    if (!file || strcmp(file, "libibverbs.so.1") != 0)
        return REAL(dlopen)(file, mode);
    REAL(dlopen)(file, mode | RTLD_GLOBAL);
    return REAL(dlopen)(NULL, mode);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    int result = REAL(ibv_query_device)(context, device_attr);
    device_attr->max_cqe = COMPLETIONS;
    return result;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    errno = EINVAL;
    return cqe > COMPLETIONS ? NULL : REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}
