#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/rails.h"

#include "base/kernel_file.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/boot.h"
#include "transport/adapters.h"

#include <netdb.h>
#include <string.h>

// ---- Whether two verbs adapters are on one fabric
//
// The fabric's name is not enough: it holds the subnet prefix, which is the same default on most InfiniBand
// subnets and on RoCE. But rxm connects by IP address, so an adapter in the same IP subnet reaches the same
// peers.

// NULL for a link-local or a native InfiniBand address, which says nothing of the fabric.
static const struct interface *interface_of(const struct fi_info *info, const struct interfaces *own)
{
    char wanted[ADDRESS_TEXT_BYTES], each[ADDRESS_TEXT_BYTES];
    if (getnameinfo(info->src_addr, (socklen_t)info->src_addrlen, wanted, sizeof wanted, NULL, 0,
                    NI_NUMERICHOST) != 0)
        return NULL;
    for (int i = 0; i < own->count; i++)
        if (strcmp(address_format(&own->all[i].address, each), wanted) == 0)
            return &own->all[i];
    return NULL;
}

// The kernel takes the larger of the interface's value and the host's.
static int ipv4_setting(const struct interface *interface, const char *name)
{
    const char *scopes[] = {"all", interface->name};
    int largest = 0, value = 0;
    for (size_t i = 0; i < LENGTH(scopes); i++)
        if (text_to_int(kernel_file_read("/proc/sys/net/ipv4/conf/%s/%s", scopes[i], name).text, largest,
                        INT32_MAX, &value))
            largest = value;
    return largest;
}

// By default Linux answers ARP for an address on every interface of its subnet, so a connection may arrive at
// the wrong adapter. With a strict reverse-path filter, only the first of those interfaces answers at all.
static bool can_share_subnet(const struct interface *interface)
{
    enum { OWN_ADDRESS = 1, OWN_ADDRESS_AND_SUBNET = 2, STRICT = 1 };
    if (!address_is_ipv4(&interface->address))
        return true;
    int answers = ipv4_setting(interface, "arp_ignore");
    return (answers == OWN_ADDRESS || answers == OWN_ADDRESS_AND_SUBNET) &&
           ipv4_setting(interface, "rp_filter") != STRICT;
}

// A slower adapter would hold back its ranks. A suffix, as in "mlx5_0-xrc", names another protocol.
static bool are_alike(const struct fi_info *a, const struct fi_info *b)
{
    return a->nic && b->nic && a->nic->link_attr->speed == b->nic->link_attr->speed &&
           strcmp(a->fabric_attr->name, b->fabric_attr->name) == 0 &&
           strcmp(strchrnul(a->domain_attr->name, '-'), strchrnul(b->domain_attr->name, '-')) == 0;
}

static bool are_on_one_fabric(const struct fi_info *a, const struct fi_info *b, const struct interfaces *own)
{
    const struct interface *one = interface_of(a, own), *other = interface_of(b, own);
    return one && other && one->prefix_bits == other->prefix_bits &&
           interfaces_facing(&(struct interfaces){1, {*one}}, &other->address) && are_alike(a, b) &&
           can_share_subnet(one) && can_share_subnet(other);
}

// ---- Choosing

bool rails_may_use(const struct fi_info *info)
{
    const struct name_list *named = &settings.ofi_adapters;
    // The entry with which PSM picks a unit is named for them all, as in "hfi1_0;hfi1_1".
    SCOPED_STRINGS units = text_split(info->domain_attr->name, ":;");
    for (int i = 0; i < units.count && named->excludes; i++)
        if (!name_list_allows(named, units.items[i]))
            return false;
    // EFA's direct fabric limits messages to less than its max_msg_size says.
    bool is_direct = info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0;
    return !is_direct && name_list_allows(named, info->domain_attr->name);
}

// An adapter has an entry for each of its addresses. This takes the first that will do.
static int list_adapters(struct fi_info *first, bool checks_fabric, struct fi_info *adapters[ADAPTERS_MAX])
{
    struct interfaces own = {0};
    int count = 1;
    adapters[0] = first;
    if (checks_fabric && interfaces_find(&own, &(struct name_list){0}, &(struct name_list){0}) != OK)
        return count;
    for (struct fi_info *info = first->next; info && count < ADAPTERS_MAX; info = info->next) {
        bool is_new = strcmp(info->fabric_attr->prov_name, first->fabric_attr->prov_name) == 0;
        for (int i = 0; i < count; i++)
            is_new &= strcmp(adapters[i]->domain_attr->name, info->domain_attr->name) != 0;
        if (is_new && rails_may_use(info) && (!checks_fabric || are_on_one_fabric(first, info, &own)))
            adapters[count++] = info;
    }
    return count;
}

// Before libfabric 2.4, verbs gives only the device's name.
static int numa_node_of(const struct fid_nic *nic)
{
    SCOPED char *device = NULL;
    if (nic && nic->bus_attr && nic->bus_attr->bus_type == FI_BUS_PCI) {
        const struct fi_pci_attr *pci = &nic->bus_attr->attr.pci;
        device = format_string("/sys/bus/pci/devices/%04x:%02x:%02x.%x", pci->domain_id, pci->bus_id,
                               pci->device_id, pci->function_id);
    } else if (nic && nic->device_attr && nic->device_attr->name) {
        device = format_string("/sys/class/infiniband/%s/device", nic->device_attr->name);
    }
    return device ? kernel_numa_node(device) : -1;
}

static int take_nearest(struct fi_info *first, bool is_verbs, struct ofi_rail *rails, int limit)
{
    struct fi_info *adapters[ADAPTERS_MAX];
    int count = list_adapters(first, is_verbs, adapters), nodes[ADAPTERS_MAX], chosen[RAILS_MAX];
    for (int i = 0; i < count; i++)
        nodes[i] = numa_node_of(adapters[i]->nic);
    // Idle connections can be closed only on a single rail.
    int taken = adapters_choose_for_rank(nodes, count, chosen,
                                         is_verbs && job.size > settings.connections ? 1 : limit);
    for (int i = 0; i < taken; i++)
        rails[i].info = adapters[chosen[i]];
    return taken;
}

static int take_named(struct fi_info *first, struct ofi_rail *rails, int limit)
{
    const struct name_list *named = &settings.ofi_adapters;
    struct fi_info *adapters[ADAPTERS_MAX];
    int count = list_adapters(first, false, adapters), taken = 0;
    rails->info = first;
    for (int name = 0; name < named->count && !named->excludes; name++)
        for (int i = 0; i < count && taken < limit; i++)
            if (strcmp(adapters[i]->domain_attr->name, named->names[name]) == 0)
                rails[taken++].info = adapters[i];
    return (int)larger(taken, 1);
}

int rails_choose(struct fi_info *first, struct ofi_rail rails[RAILS_MAX])
{
    const char *name = first->fabric_attr->prov_name;
    int limit = first->domain_attr->mr_mode & FI_MR_RAW ? 1 : (int)settings.rails;
    bool is_verbs = strcmp(name, "verbs;ofi_rxm") == 0;
    // With this variable, verbs lists first the adapter that is nearest a device of the user's choice.
    bool user_chooses = (settings.ofi_adapters.count > 0 && !settings.ofi_adapters.excludes) ||
                        getenv("FI_VERBS_AFFINITY_DEVICE");
    return text_is_among(name, "cxi efa") || (is_verbs && !user_chooses)
               ? take_nearest(first, is_verbs, rails, limit)
               : take_named(first, rails, limit);
}

// Its domains are "ib0" and so on from libfabric 1.18, and "hfi1_0" in later versions.
const char *rails_opx_unit(const struct fi_info *info)
{
    const char *name = info->domain_attr->name;
    if (settings.ofi_adapters.count == 0 || strcmp(info->fabric_attr->prov_name, "opx") != 0)
        return NULL;
    return text_after(name, text_after(name, "ib") ? "ib" : "hfi1_");
}

#endif
