#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/provider.h"

#include "base/library.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/boot.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <string.h>

#define FABRIC_FUNCTIONS(F)                                                                                  \
    F(fi_version) F(fi_getinfo) F(fi_dupinfo) F(fi_freeinfo) F(fi_fabric) F(fi_strerror)
LIBRARY_FUNCTIONS(libfabric, FABRIC_FUNCTIONS);

enum {
    OLDEST_VERSION = FI_VERSION(1, 9),
    USUAL_MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    // The last two concern only counters and device memory, and libfabric is given neither.
    RARE_MODES = FI_MR_RAW | FI_MR_MMU_NOTIFY | FI_MR_RMA_EVENT | FI_MR_HMEM,
};

struct provider provider;

// The providers that drive an adapter, the best first.
static const char *const hardware[] = {"cxi", "efa", "opx", "psm2", "gni", "verbs;ofi_rxm"};

const char *provider_error_text(int error)
{
    return libfabric.fi_strerror(abs(error));
}

status provider_check(int64_t result, const char *call)
{
    return result >= 0 ? OK : fail(MPI_ERR_OTHER, "%s failed: %s", call, provider_error_text((int)result));
}

// Providers are layered, as in "tcp;ofi_rxm", and either the whole or the core may be named.
static bool is_listed(const struct name_list *list, const char *name)
{
    SCOPED char *core = format_string("%.*s", (int)strcspn(name, ";"), name);
    return name_list_includes(list, name) || name_list_includes(list, core);
}

// Lower is better, and -1 is not to be used.
static int rank_of(const char *name)
{
    const char *filter = getenv("FI_PROVIDER");
    const struct name_list *include = &settings.ofi_provider_include;
    if (is_listed(&settings.ofi_provider_exclude, name) || (include->count > 0 && !is_listed(include, name)))
        return -1;
    for (int i = 0; i < (int)LENGTH(hardware); i++)
        if (strcmp(name, hardware[i]) == 0)
            return i;
    bool asked = include->count > 0 || (filter && filter[0] && filter[0] != '^');
    if (!asked || (job.host_count > 1 && text_is_among(name, "shm sm2")))
        return -1;
    return (int)LENGTH(hardware) + text_is_among(name, "*ofi_rxd sockets shm");
}

// Of equally good entries, one for each adapter, the ranks of a host take one each in turn.
static const struct fi_info *best_of(const struct fi_info *all)
{
    const struct fi_info *best[16] = {NULL};
    int best_rank = -1, count = 0;
    for (const struct fi_info *info = all; info; info = info->next) {
        // EFA's direct fabric limits messages to less than its max_msg_size says.
        bool is_direct = info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0;
        int rank = is_direct ? -1 : rank_of(info->fabric_attr->prov_name);
        if (rank >= 0 && (best_rank < 0 || rank < best_rank)) {
            best_rank = rank;
            best[0] = info;
            count = 1;
        } else if (rank >= 0 && rank == best_rank && count < (int)LENGTH(best) &&
                   text_is_among(info->fabric_attr->prov_name, "cxi efa") &&
                   strcmp(info->domain_attr->name, best[count - 1]->domain_attr->name) > 0) {
            best[count++] = info;
        }
    }
    return count ? best[job.local_rank % count] : NULL;
}

static status none_found(void)
{
    const char *filter = getenv("FI_PROVIDER");
    const struct name_list *include = &settings.ofi_provider_include;
    if (include->count > 0)
        return fail(MPI_ERR_OTHER, "libfabric has no provider %s with messages and RMA", include->names[0]);
    if (filter)
        return fail(MPI_ERR_OTHER, "libfabric has no provider with messages and RMA for FI_PROVIDER=%s",
                    filter);
    return fail(MPI_ERR_OTHER,
                "libfabric has no provider for an adapter here; FI_PROVIDER=tcp picks a software one");
}

static struct fi_info *find(int modes)
{
    struct fi_info *hints = libfabric.fi_dupinfo(NULL), *all = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = modes;
    libfabric.fi_getinfo(OLDEST_VERSION, NULL, NULL, 0, hints, &all);
    const struct fi_info *best = best_of(all);
    struct fi_info *found = best ? libfabric.fi_dupinfo(best) : NULL;
    libfabric.fi_freeinfo(all);
    libfabric.fi_freeinfo(hints);
    return found;
}

static status load(void)
{
    // Else the PSM libraries, which come with it, turn crashes into exits and leave files behind.
    setenv("IPATH_NO_BACKTRACE", "1", 0);
    setenv("HFI_NO_BACKTRACE", "1", 0);
    TRY(LIBRARY_LOAD(libfabric, "libfabric.so.1"));
    uint32_t version = libfabric.fi_version();
    if (version < OLDEST_VERSION)
        return fail(MPI_ERR_OTHER, "libfabric %u.%u is older than %d.%d", FI_MAJOR(version),
                    FI_MINOR(version), FI_MAJOR(OLDEST_VERSION), FI_MINOR(OLDEST_VERSION));
    return OK;
}

static status open_completions(void)
{
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    // rxd resends lost datagrams only while it is polled, and a descriptor costs cxi latency.
    if (!text_is_among(provider.info->fabric_attr->prov_name, "*ofi_rxd cxi") &&
        fi_cq_open(provider.domain, &attributes, &provider.completions, NULL) == 0) {
        if (fi_control(&provider.completions->fid, FI_GETWAIT, &provider.descriptor) != 0)
            provider.descriptor = -1;
        return OK;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    return provider_check(fi_cq_open(provider.domain, &attributes, &provider.completions, NULL),
                          "fi_cq_open");
}

status provider_open(void)
{
    provider = (struct provider){.descriptor = -1};
    TRY(load());
    // A provider should clear the modes that it can do without. The rare ones are not left to that.
    struct fi_info *info = find(USUAL_MODES);
    provider.info = info = info ? info : find(USUAL_MODES | RARE_MODES);
    if (!info)
        return none_found();
    struct fi_av_attr addresses = {.type = info->domain_attr->av_type, .count = (size_t)job.size};
    TRY(provider_check(libfabric.fi_fabric(info->fabric_attr, &provider.fabric, NULL), "fi_fabric"));
    TRY(provider_check(fi_domain(provider.fabric, info, &provider.domain, NULL), "fi_domain"));
    TRY(provider_check(fi_av_open(provider.domain, &addresses, &provider.addresses, NULL), "fi_av_open"));
    TRY(open_completions());
    TRY(provider_check(fi_endpoint(provider.domain, info, &provider.endpoint, NULL), "fi_endpoint"));
    TRY(provider_check(fi_ep_bind(provider.endpoint, &provider.addresses->fid, 0), "fi_ep_bind"));
    TRY(provider_check(fi_ep_bind(provider.endpoint, &provider.completions->fid, FI_TRANSMIT | FI_RECV),
                       "fi_ep_bind"));
    return provider_check(fi_enable(provider.endpoint), "fi_enable");
}

void provider_close(void)
{
    // Each of these begins with its fid.
    void *parts[] = {provider.endpoint, provider.completions, provider.addresses, provider.domain,
                     provider.fabric};
    for (size_t i = 0; i < LENGTH(parts); i++)
        if (parts[i])
            fi_close(parts[i]);
    if (provider.info)
        libfabric.fi_freeinfo(provider.info);
    provider = (struct provider){.descriptor = -1};
}

#endif
