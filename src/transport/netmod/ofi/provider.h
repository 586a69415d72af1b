// Loads libfabric and opens endpoints of the best provider.
#pragma once

#include "base/status.h"
#include "net/address.h"

#include <rdma/fabric.h>

// An endpoint on one adapter. The first rail carries all messages, and long transfers are striped over all.
struct ofi_rail {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_eq *events; // only on EFA
    struct fid_ep *endpoint;
};

enum { STRIPED_BYTES_MIN = 256 << 10 };

// Over TCP, a second send costs more than a copy.
enum { TCP_MESSAGE_BYTES = 33 << 10 };

struct provider {
    struct fi_info *found; // a list, which holds each rail's `info`
    struct ofi_rail rails[RAILS_MAX];
    int rail_count;
    bool has_adapter, is_tcp;
    bool is_software;    // known to do no DMA; a provider such as psm3 has neither this nor `has_adapter`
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
    return provider.rails->info->domain_attr->mr_mode & mode;
}

// `result` is what a libfabric call returned.
status provider_check(int64_t result, const char *call);
const char *provider_error_text(int error);
