// Stands in front of UCX, and makes it one that moves the test driver's memory, if told that it is CUDA's.
// Like UCX before 1.19, it needs a current context whenever it is given such memory.
#include "driver.h"

#include <assert.h>
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#define FROM(library, function) ((__typeof__(function) *)dlsym(dlopen(library, RTLD_LAZY), #function))

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attributes)
{
    ucs_status_t result = FROM("libucp.so", ucp_context_query)(context, attributes);
    if (attributes->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES)
        attributes->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return result;
}

static void *reach(const void *buffer, size_t bytes, ucp_request_param_t *parameters)
{
    if (!(parameters->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) ||
        parameters->memory_type != UCS_MEMORY_TYPE_CUDA)
        return (void *)buffer;
    char *backing = FROM("libcuda.so.1", test_driver_backing)(buffer, bytes);
    void *context = NULL;
    FROM("libcuda.so.1", cuCtxGetCurrent)(&context);
    assert(backing && context);
    parameters->memory_type = UCS_MEMORY_TYPE_HOST;
    return backing;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    ucp_request_param_t parameters = *param;
    buffer = reach(buffer, count, &parameters);
    return FROM("libucp.so", ucp_tag_send_nbx)(ep, buffer, count, tag, &parameters);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    ucp_request_param_t parameters = *param;
    buffer = reach(buffer, count, &parameters);
    return FROM("libucp.so", ucp_tag_recv_nbx)(worker, buffer, count, tag, tag_mask, &parameters);
}
