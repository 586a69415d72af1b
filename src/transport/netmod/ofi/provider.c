#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/provider.h"

#include "base/library.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "device/device.h"
#include "transport/adapters.h"
#include "transport/netmod/netmod.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <unistd.h>

#define FABRIC_FUNCTIONS(F)                                                                                  \
    F(fi_version) F(fi_getinfo) F(fi_dupinfo) F(fi_freeinfo) F(fi_fabric) F(fi_strerror)
LIBRARY_FUNCTIONS(libfabric, FABRIC_FUNCTIONS);

enum {
    OLDEST_VERSION = FI_VERSION(1, 9),
    // Asked for an older interface than this, EFA imitates reads on its first two generations of cards.
    WANTED_VERSION = FI_VERSION(1, 18),
    USUAL_MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    // The last two concern only counters, which are not used, and device memory, which is always registered.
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

static int rank_of_entry(const struct fi_info *info)
{
    // EFA's direct fabric limits messages to less than its max_msg_size says.
    bool is_direct = info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0;
    return is_direct ? -1 : rank_of(info->fabric_attr->prov_name);
}

static int numa_node_of(const struct fi_info *info)
{
    if (!info->nic || !info->nic->bus_attr || info->nic->bus_attr->bus_type != FI_BUS_PCI)
        return -1;
    const struct fi_pci_attr *pci = &info->nic->bus_attr->attr.pci;
    return adapter_numa_node(pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);
}

// A host's Slingshot or EFA cards are all on one fabric, so its ranks share them out. Those of verbs may not
// be.
static const struct fi_info *best_of(const struct fi_info *all)
{
    const struct fi_info *cards[ADAPTERS_MAX] = {NULL};
    int nodes[ADAPTERS_MAX], count = 0;
    for (const struct fi_info *info = all; info; info = info->next)
        if (rank_of_entry(info) >= 0 && (!cards[0] || rank_of_entry(info) < rank_of_entry(cards[0])))
            cards[0] = info;
    if (!cards[0] || !text_is_among(cards[0]->fabric_attr->prov_name, "cxi efa"))
        return cards[0];
    int best_rank = rank_of_entry(cards[0]);
    for (const struct fi_info *info = cards[0]; info && count < ADAPTERS_MAX; info = info->next) {
        bool is_new = rank_of_entry(info) == best_rank;
        for (int i = 0; i < count; i++)
            is_new &= strcmp(cards[i]->domain_attr->name, info->domain_attr->name) != 0;
        if (is_new) {
            nodes[count] = numa_node_of(info);
            cards[count++] = info;
        }
    }
    return cards[adapter_choose_for_rank(nodes, count)];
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

static struct fi_info *find(uint64_t more_capabilities, int modes)
{
    struct fi_info *hints = libfabric.fi_dupinfo(NULL), *all = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |
                  FI_REMOTE_WRITE | more_capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    // Without this, opx 1.15 to 2.0 never reports the end of a read.
    hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = modes;
    libfabric.fi_getinfo((uint32_t)smaller(libfabric.fi_version(), WANTED_VERSION), NULL, NULL, 0, hints,
                         &all);
    const struct fi_info *best = best_of(all);
    struct fi_info *found = best ? libfabric.fi_dupinfo(best) : NULL;
    libfabric.fi_freeinfo(all);
    libfabric.fi_freeinfo(hints);
    return found;
}

// Takes what these hints find, if that is the same provider.
static bool improve(uint64_t more_capabilities, int modes)
{
    struct fi_info *better = find(more_capabilities, modes);
    bool is_same =
        better && strcmp(better->fabric_attr->prov_name, provider.info->fabric_attr->prov_name) == 0;
    if (better)
        libfabric.fi_freeinfo(is_same ? provider.info : better);
    if (is_same)
        provider.info = better;
    return is_same;
}

static status choose(void)
{
    // A provider should clear the modes that it can do without. The rare ones are not left to that.
    int modes = USUAL_MODES;
    provider.info = find(0, modes);
    if (!provider.info) {
        modes |= RARE_MODES;
        provider.info = find(0, modes);
    }
    if (!provider.info)
        return none_found();
    const char *name = provider.info->fabric_attr->prov_name;
    provider.has_adapter = rank_of(name) < (int)LENGTH(hardware);
    // EFA turns its cache off for a caller that offers to register local memory.
    provider.prefers_tagged = strcmp(name, "efa") == 0 && improve(FI_TAGGED, modes & ~FI_MR_LOCAL);
    if (provider.prefers_tagged)
        modes &= ~FI_MR_LOCAL;
    // The program may load the driver only later.
    if (settings.gpu && (devices_are_possible() || access("/dev/nvidiactl", F_OK) == 0))
        improve(FI_HMEM | (provider.prefers_tagged ? FI_TAGGED : 0), modes | FI_MR_HMEM);
    return OK;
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
    // rxd resends lost datagrams, and the PSM providers signal their descriptor, only while they are polled.
    // A descriptor costs cxi latency.
    if (!text_is_among(provider.info->fabric_attr->prov_name, "*ofi_rxd psm2 psm3* cxi opx") &&
        fi_cq_open(provider.domain, &attributes, &provider.completions, NULL) == 0) {
        if (fi_control(&provider.completions->fid, FI_GETWAIT, &provider.descriptor) != 0)
            provider.descriptor = -1;
        return OK;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    return provider_check(fi_cq_open(provider.domain, &attributes, &provider.completions, NULL),
                          "fi_cq_open");
}

static status open_endpoint(void)
{
    TRY(load());
    TRY(choose());
    struct fi_info *info = provider.info;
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

status provider_open(void)
{
    enum { UNIVERSE_SIZE_MAX = 1024 }; // libfabric's own default
    SCOPED char *universe = format_string("%d", (int)smaller(job.size, UNIVERSE_SIZE_MAX));
    SCOPED char *uuid = format_string("%08x-%04x-4000-8000-%012x", job.id, job.id >> 16, job.id);
    struct variable_default defaults[] = {
        // rxm sizes its completion queue by this, and the default is too much for some adapters.
        {"FI_UNIVERSE_SIZE", universe},
        // Jobs that run at once on Omni-Path must not share these.
        {"FI_OPX_UUID", uuid},
        {"FI_PSM2_UUID", uuid},
        {"FI_PSM3_UUID", uuid},
    };
    provider = (struct provider){.descriptor = -1};
    return netmod_open_with_defaults(defaults, LENGTH(defaults), open_endpoint);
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
