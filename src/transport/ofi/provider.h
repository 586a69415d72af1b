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
    int descriptor; // of the completions; -1 if the provider cannot wake a sleeper
};

// After a failure too, provider_close releases what was opened.
status provider_open(struct provider *provider);
void provider_close(struct provider *provider);

// `result` is what a libfabric call returned.
status provider_check(int64_t result, const char *call);
const char *provider_error_text(int error);
