#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/provider.h"

#include "base/library.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "device/device.h"
#include "transport/netmod/netmod.h"
#include "transport/netmod/ofi/rails.h"
#include "transport/netmod/ofi/rxm_queues.h"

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
    // Asked for an older interface than this, EFA imitates reads on its first two generations of adapters.
    WANTED_VERSION = FI_VERSION(1, 18),
    USUAL_MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    // The last two concern only counters, which are not used, and device memory, which is always registered.
    RARE_MODES = FI_MR_RAW | FI_MR_MMU_NOTIFY | FI_MR_RMA_EVENT | FI_MR_HMEM,
};

struct provider provider;

// The providers that drive an adapter, the best first.
static const char *const hardware[] = {"cxi", "efa", "opx", "psm2", "gni", "verbs;ofi_rxm"};
static const char tcp_names[] = "tcp tcp;ofi_rxm";
static const char software_names[] = "tcp* net* udp* sockets shm sm2";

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

static struct fi_info *first_of_best_provider(struct fi_info *all)
{
    struct fi_info *best = NULL;
    for (struct fi_info *info = all; info; info = info->next) {
        int rank = rails_may_use(info) ? rank_of(info->fabric_attr->prov_name) : -1;
        if (rank >= 0 && (!best || rank < rank_of(best->fabric_attr->prov_name)))
            best = info;
    }
    return best;
}

static status none_found(void)
{
    const char *filter = getenv("FI_PROVIDER");
    const struct name_list *include = &settings.ofi_provider_include;
    if (settings.ofi_adapters.count > 0)
        return fail(MPI_ERR_OTHER,
                    "libfabric has no adapter that ofi_adapters allows; fi_info lists its domains");
    if (include->count > 0)
        return fail(MPI_ERR_OTHER, "libfabric has no provider %s with messages and RMA", include->names[0]);
    if (filter)
        return fail(MPI_ERR_OTHER, "libfabric has no provider with messages and RMA for FI_PROVIDER=%s",
                    filter);
    return fail(MPI_ERR_OTHER,
                "libfabric has no provider for an adapter here; FI_PROVIDER=tcp picks a software one");
}

static const char *provider_name(const struct provider *of)
{
    return of->rails->info->fabric_attr->prov_name;
}

// Takes what these hints find, unless another provider has been found before.
static bool find(uint64_t more_capabilities, int modes)
{
    struct fi_info *hints = libfabric.fi_dupinfo(NULL);
    struct provider choice = provider;
    if (!hints)
        return false;
    choice.found = NULL;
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
                         &choice.found);
    libfabric.fi_freeinfo(hints);
    struct fi_info *first = first_of_best_provider(choice.found);
    choice.rail_count = first ? rails_choose(first, choice.rails) : 0;
    bool is_taken = choice.rail_count > 0 && (provider.rail_count == 0 ||
                                              strcmp(provider_name(&choice), provider_name(&provider)) == 0);
    libfabric.fi_freeinfo(is_taken ? provider.found : choice.found);
    if (is_taken)
        provider = choice;
    return is_taken;
}

static status choose(void)
{
    // A provider should clear the modes that it can do without. The rare ones are not left to that.
    int modes = USUAL_MODES;
    if (!find(0, modes)) {
        modes |= RARE_MODES;
        if (!find(0, modes))
            return none_found();
    }
    provider.has_adapter = rank_of(provider_name(&provider)) < (int)LENGTH(hardware);
    provider.is_software = text_is_among(provider_name(&provider), software_names);
    provider.is_tcp = text_is_among(provider_name(&provider), tcp_names);
    // EFA turns its cache off for a caller that offers to register local memory.
    if (strcmp(provider_name(&provider), "efa") == 0 && find(FI_TAGGED, modes & ~FI_MR_LOCAL)) {
        provider.prefers_tagged = true;
        modes &= ~FI_MR_LOCAL;
    }
    // The program may load the driver only later.
    if (settings.gpu && (devices_are_possible() || access("/dev/nvidiactl", F_OK) == 0))
        find(FI_HMEM | (provider.prefers_tagged ? FI_TAGGED : 0), modes | FI_MR_HMEM);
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

static status open_completions(struct ofi_rail *rail)
{
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    // rxd resends lost datagrams, and the PSM providers signal their descriptor, only while they are polled.
    // A descriptor costs cxi latency.
    if (provider.rail_count == 1 && !text_is_among(provider_name(&provider), "*ofi_rxd psm2 psm3* cxi opx") &&
        fi_cq_open(rail->domain, &attributes, &rail->completions, NULL) == 0) {
        if (fi_control(&rail->completions->fid, FI_GETWAIT, &provider.descriptor) != 0)
            provider.descriptor = -1;
        return OK;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    return provider_check(fi_cq_open(rail->domain, &attributes, &rail->completions, NULL), "fi_cq_open");
}

// EFA reports there the failures of its own packets, and aborts if there is no such queue. Nobody reads it:
// what has failed is not acknowledged, which failover.c notices.
static status bind_events(struct ofi_rail *rail)
{
    struct fi_eq_attr attributes = {.wait_obj = FI_WAIT_NONE};
    TRY(provider_check(fi_eq_open(rail->fabric, &attributes, &rail->events, NULL), "fi_eq_open"));
    return provider_check(fi_ep_bind(rail->endpoint, &rail->events->fid, 0), "fi_ep_bind");
}

static status open_rail(void *subject)
{
    struct ofi_rail *rail = subject;
    struct fi_info *info = rail->info;
    struct fi_av_attr addresses = {.type = info->domain_attr->av_type, .count = (size_t)job.size};
    // With a table, PSM aborts if a peer does not answer. With a map, fi_av_insert fails.
    if (text_is_among(provider_name(&provider), "psm2 psm3"))
        addresses.type = FI_AV_MAP;
    TRY(provider_check(libfabric.fi_fabric(info->fabric_attr, &rail->fabric, NULL), "fi_fabric"));
    TRY(provider_check(fi_domain(rail->fabric, info, &rail->domain, NULL), "fi_domain"));
    TRY(provider_check(fi_av_open(rail->domain, &addresses, &rail->addresses, NULL), "fi_av_open"));
    TRY(open_completions(rail));
    TRY(provider_check(fi_endpoint(rail->domain, info, &rail->endpoint, NULL), "fi_endpoint"));
    TRY(provider_check(fi_ep_bind(rail->endpoint, &rail->addresses->fid, 0), "fi_ep_bind"));
    TRY(provider_check(fi_ep_bind(rail->endpoint, &rail->completions->fid, FI_TRANSMIT | FI_RECV),
                       "fi_ep_bind"));
    if (strcmp(provider_name(&provider), "efa") == 0)
        TRY(bind_events(rail));
    int result = fi_enable(rail->endpoint);
    if (result == -FI_EINVAL && strcmp(provider_name(&provider), "verbs;ofi_rxm") == 0)
        return fail(
            MPI_ERR_OTHER,
            "fi_enable failed: %s. %s may be unable to hold a completion queue for FI_UNIVERSE_SIZE=%s "
            "peers; lower that, or FI_OFI_RXM_MSG_RX_SIZE and FI_OFI_RXM_MSG_TX_SIZE",
            provider_error_text(result), info->domain_attr->name, getenv("FI_UNIVERSE_SIZE"));
    return provider_check(result, "fi_enable");
}

static status open_rails(UNUSED void *subject)
{
    TRY(load());
    TRY(choose());
    for (int i = 0; i < provider.rail_count; i++) {
        struct variable_default unit = {"FI_OPX_HFI_SELECT", rails_opx_unit(provider.rails[i].info)};
        TRY(netmod_open_with_defaults(&unit, 1, open_rail, &provider.rails[i]));
    }
    return OK;
}

// Providers read their variables before any of them can be chosen.
static bool only_tcp_is_named(void)
{
    const struct name_list *include = &settings.ofi_provider_include;
    const char *name = include->count == 1 && !include->excludes ? include->names[0] : getenv("FI_PROVIDER");
    return name && text_is_among(name, tcp_names);
}

static enum receive_sharing wanted_sharing(void)
{
    const char *chosen = getenv("FI_OFI_RXM_USE_SRX");
    if (chosen)
        return text_is_among(chosen, "0 false no off") ? SHARING_NEVER : SHARING_ALWAYS;
    // Unless its connections share their receive buffers, rxm crashes if one closes as a message arrives.
    return settings.fault_tolerance || job.size > settings.connections ? SHARING_ALWAYS : SHARING_IF_NEEDED;
}

// rxm uses its receive buffers in turn, so over TCP none of its usual 4,096 would ever be in a cache.
static struct rxm_queues queues_for(bool is_tcp)
{
    enum { SPARE_BUFFERS = 32, BUFFERS_MAX = 256 }; // the tcp provider refuses more
    enum { BUSY_PEERS_MAX = 4096 }; // at once; more would make each send queue needlessly short
    struct rxm_queues queues =
        rxm_queues_fit((int)smaller(job.size, BUSY_PEERS_MAX), is_tcp ? VERBS_UNLIMITED : verbs_find_limits(),
                       wanted_sharing());
    if (is_tcp)
        queues.receives = (int)smaller(job.size + SPARE_BUFFERS, BUFFERS_MAX);
    return queues;
}

status provider_open(void)
{
    bool is_tcp = only_tcp_is_named();
    struct rxm_queues queues = queues_for(is_tcp);
    int usual_receives = queues.shares_receives ? RXM_USUAL_SHARED_RECEIVES : RXM_USUAL_DEPTH;
    SCOPED char *universe = format_string("%d", queues.universe);
    SCOPED char *sends = format_string("%d", queues.sends), *receives = format_string("%d", queues.receives);
    SCOPED char *buffer_bytes = format_string("%d", TCP_MESSAGE_BYTES);
    SCOPED char *uuid = format_string("%08x-%04x-4000-8000-%012x", job.id, job.id >> 16, job.id);
    struct variable_default defaults[] = {
        {"FI_UNIVERSE_SIZE", universe},
        {"FI_OFI_RXM_MSG_TX_SIZE", sends},
        {"FI_OFI_RXM_MSG_RX_SIZE", is_tcp || queues.receives != usual_receives ? receives : NULL},
        {"FI_OFI_RXM_USE_SRX", queues.shares_receives ? "1" : NULL},
        {"FI_OFI_RXM_BUFFER_SIZE", is_tcp ? buffer_bytes : NULL},
        // An injected message takes send, which costs less than sendmsg, and no completion.
        {"FI_TCP_MAX_INJECT", "1280"},
        // Else rxm keeps the connection to an address that is removed.
        {"FI_AV_REMOVE_CLEANUP", "1"},
        // Else cxi aborts when unexpected messages have used up the adapter's list entries.
        {"FI_CXI_RX_MATCH_MODE", "hybrid"},
        // PSM grants FI_AV_MAP only without this feature, and lists its units only with it.
        {"PSM2_MULTI_EP", settings.ofi_adapters.count == 0 ? "0" : NULL},
        {"PSM3_MULTI_EP", settings.ofi_adapters.count == 0 ? "0" : NULL},
        // Else EFA aborts in fork on an old kernel. It also aborts if this is set and huge pages are asked
        // for.
        {"FI_EFA_FORK_SAFE", is_tcp || getenv("FI_EFA_USE_HUGE_PAGE") || verbs_forks_safely() ? NULL : "1"},
        // Jobs that run at once on Omni-Path must not share these.
        {"FI_OPX_UUID", uuid},
        {"FI_PSM2_UUID", uuid},
        {"FI_PSM3_UUID", uuid},
    };
    provider = (struct provider){.descriptor = -1};
    return netmod_open_with_defaults(defaults, LENGTH(defaults), open_rails, NULL);
}

void provider_close(void)
{
    for (const struct ofi_rail *rail = provider.rails; rail < provider.rails + provider.rail_count; rail++) {
        // Each of these begins with its fid.
        void *parts[] = {rail->endpoint,  rail->events, rail->completions,
                         rail->addresses, rail->domain, rail->fabric};
        for (size_t i = 0; i < LENGTH(parts); i++)
            if (parts[i])
                fi_close(parts[i]);
    }
    if (provider.found)
        libfabric.fi_freeinfo(provider.found);
    provider = (struct provider){.descriptor = -1};
}

#endif
