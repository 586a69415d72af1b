// The parts of libibverbs' ABI are declared here, so that the build does not need its headers.
#include "transport/netmod/verbs.h"

#include "base/library.h"

struct ibv_device;
struct ibv_context;

struct ibv_device_attr {
    _Alignas(8) char before_max_cqe[132];
    int max_cqe;
    char before_max_srq_wr[80];
    int max_srq_wr;
    char rest[12];
};

struct ibv_device **ibv_get_device_list(int *count);
void ibv_free_device_list(struct ibv_device **list);
struct ibv_context *ibv_open_device(struct ibv_device *device);
int ibv_close_device(struct ibv_context *context);
int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes);
int ibv_is_fork_initialized(void);

#define DEVICE_FUNCTIONS(F)                                                                                  \
    F(ibv_get_device_list) F(ibv_free_device_list) F(ibv_open_device) F(ibv_close_device) F(ibv_query_device)
LIBRARY_FUNCTIONS(devices, DEVICE_FUNCTIONS);

// Older libraries lack this one.
#define FORK_FUNCTIONS(F) F(ibv_is_fork_initialized)
LIBRARY_FUNCTIONS(forks, FORK_FUNCTIONS);

static const char soname[] = "libibverbs.so.1";

struct verbs_limits verbs_find_limits(void)
{
    struct verbs_limits limits = VERBS_UNLIMITED;
    struct ibv_device **list = LIBRARY_LOAD(devices, soname) == OK ? devices.ibv_get_device_list(NULL) : NULL;
    if (!list)
        return limits;
    for (struct ibv_device **device = list; *device; device++) {
        struct ibv_context *context = devices.ibv_open_device(*device);
        struct ibv_device_attr attributes;
        if (!context)
            continue;
        if (devices.ibv_query_device(context, &attributes) == 0) {
            limits.completions = (int)smaller(limits.completions, attributes.max_cqe);
            limits.some_cannot_share |= attributes.max_srq_wr == 0;
            if (attributes.max_srq_wr > 0)
                limits.shared_receives = (int)smaller(limits.shared_receives, attributes.max_srq_wr);
        }
        devices.ibv_close_device(context);
    }
    devices.ibv_free_device_list(list);
    return limits;
}

bool verbs_forks_safely(void)
{
    enum { IBV_FORK_UNNEEDED = 2 };
    static bool has_asked, is_safe;
    if (!has_asked)
        is_safe = LIBRARY_LOAD(forks, soname) == OK && forks.ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
    has_asked = true;
    return is_safe;
}
