// Loads libfabric and opens an endpoint of the best provider.
#pragma once

#include "base/status.h"

#include <rdma/fabric.h>

struct provider {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    bool has_adapter;
    bool prefers_tagged; // for zero-copy transfers: it caches only the registrations that it makes itself
    int descriptor;      // of the completions; -1 if the provider cannot wake a sleeper
};
INTERNAL struct provider provider;

// After a failure too, provider_close releases what was opened.
status provider_open(void);
void provider_close(void);

// Whether it needs this mode of registration, such as FI_MR_LOCAL.
static inline bool provider_asks(int mode)
{
    return provider.info->domain_attr->mr_mode & mode;
}

// `result` is what a libfabric call returned.
status provider_check(int64_t result, const char *call);
const char *provider_error_text(int error);
