#include "transport/adapters.h"

#include "base/kernel_file.h"
#include "base/library.h"
#include "base/text.h"
#include "boot/boot.h"

#include <dirent.h>
#include <hwloc.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HWLOC_FUNCTIONS(F)                                                                                   \
    F(hwloc_topology_init)                                                                                   \
    F(hwloc_topology_set_components)                                                                         \
    F(hwloc_topology_set_all_types_filter)                                                                   \
    F(hwloc_topology_set_io_types_filter)                                                                    \
    F(hwloc_topology_load)                                                                                   \
    F(hwloc_get_obj_by_depth)                                                                                \
    F(hwloc_topology_destroy)
LIBRARY_FUNCTIONS(hwloc, HWLOC_FUNCTIONS);

// Vendors sell plain Ethernet too, so the device counts.
static const struct {
    uint16_t vendor, first_device, last_device;
    enum adapter adapter;
} known[] = {
    {0x8086, 0x24f0, 0x24f1, ADAPTER_OMNI_PATH}, {0x434e, 0x0000, 0xffff, ADAPTER_OMNI_PATH},
    {0x17db, 0x0501, 0x0501, ADAPTER_SLINGSHOT}, {0x1590, 0x0371, 0x0371, ADAPTER_SLINGSHOT},
    {0x1d0f, 0xefa0, 0xefaf, ADAPTER_EFA},
};

// ---- Finding them

static void add(struct adapter_list *list, const char *name, enum adapter kind, const char *passed_over)
{
    if (text_is_among(name, "rxe* siw*"))
        passed_over = "it does RDMA in software, more slowly than TCP";
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->all[i].name, name) == 0)
            return;
    list->kinds |= passed_over ? 0 : bit(kind);
    if (list->count == ADAPTERS_MAX)
        return;
    struct listed_adapter *adapter = &list->all[list->count++];
    *adapter = (struct listed_adapter){.kind = kind, .passed_over = passed_over};
    snprintf(adapter->name, sizeof adapter->name, "%s", name);
}

static void add_pci_device(struct adapter_list *list, const struct hwloc_obj *device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    enum adapter kind = ADAPTER_RDMA;
    int before = list->count;
    for (size_t i = 0; i < LENGTH(known); i++)
        if (pci->vendor_id == known[i].vendor && pci->device_id >= known[i].first_device &&
            pci->device_id <= known[i].last_device)
            kind = known[i].adapter;
    for (const struct hwloc_obj *child = device->io_first_child; child; child = child->next_sibling)
        if (child->type == HWLOC_OBJ_OS_DEVICE && child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS &&
            child->name)
            add(list, child->name, kind, NULL);
    char address[32];
    snprintf(address, sizeof address, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev, pci->func);
    if (kind != ADAPTER_RDMA && list->count == before &&
        (kind != ADAPTER_SLINGSHOT || access("/sys/class/cxi", F_OK) != 0))
        add(list, address, kind, NULL);
}

// With no list, it only counts them.
static int add_from_folder(struct adapter_list *list, const char *path, enum adapter kind,
                           const char *passed_over)
{
    DIR *directory = opendir(path);
    int count = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        count += entry->d_name[0] != '.';
        if (list && entry->d_name[0] != '.')
            add(list, entry->d_name, kind, passed_over);
    }
    if (directory)
        closedir(directory);
    return count;
}

static status add_from_hwloc(struct adapter_list *list)
{
    hwloc_topology_t topology = NULL;
    TRY(LIBRARY_LOAD(hwloc, "libhwloc.so.15"));
    if (hwloc.hwloc_topology_init(&topology) != 0)
        return MPI_ERR_NO_MEM;
    // This component would move the calling thread from core to core.
    hwloc.hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc.hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc.hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    status result = OK;
    if (hwloc.hwloc_topology_load(topology) != 0)
        result = fail(MPI_ERR_OTHER, "hwloc cannot list the devices: %m");
    else
        for (const struct hwloc_obj *device =
                 hwloc.hwloc_get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);
             device; device = device->next_cousin)
            add_pci_device(list, device);
    hwloc.hwloc_topology_destroy(topology);
    return result;
}

// Listing devices takes hwloc tens of milliseconds, which a host with no verbs device is spared. Every
// Slingshot adapter is in its driver's folder, whatever its PCI id.
status adapters_find(struct adapter_list *list)
{
    const char *verbs = "/sys/class/infiniband";
    list->kinds = 0;
    list->count = 0;
    add_from_folder(list, "/sys/class/cxi", ADAPTER_SLINGSHOT, NULL);
    if (add_from_folder(NULL, verbs, ADAPTER_RDMA, NULL) > 0 || getenv("HWLOC_XMLFILE"))
        TRY(add_from_hwloc(list));
    add_from_folder(list, verbs, ADAPTER_RDMA, "hwloc finds no PCI device for it");
    return OK;
}

// ---- Explaining

static bool is_among_devices(const char *name, const char *devices)
{
    SCOPED_STRINGS words = text_split(devices, " ");
    for (int i = 0; i < words.count; i++) {
        const char *rest = text_after(words.items[i], name);
        if (rest && strchr(":-", *rest))
            return true;
    }
    return false;
}

void adapters_explain(const struct adapter_list *list, enum network chosen, const char *devices, FILE *out)
{
    fprintf(out, "adapters of %s:%s\n", boot_host_name(job.host), list->count ? "" : " none for RDMA");
    for (const struct listed_adapter *adapter = list->all; adapter < list->all + list->count; adapter++) {
        struct kernel_line state = kernel_file_read("/sys/class/infiniband/%s/ports/1/state", adapter->name);
        enum network network = adapter_kinds[adapter->kind].network;
        fprintf(out, "  %-10s %s, ", adapter->name, adapter_kinds[adapter->kind].name);
        if (is_among_devices(adapter->name, devices))
            fputs("used\n", out);
        else if (adapter->passed_over)
            fprintf(out, "passed over: %s\n", adapter->passed_over);
        else if (state.text[0] && !strstr(state.text, "ACTIVE"))
            fprintf(out, "passed over: its port is not active (%s)\n", state.text);
        else if (network != chosen)
            fprintf(out, "passed over: it needs %s\n", network_names[network]);
        else
            fprintf(out, "passed over: %s gives this rank %s\n", network_names[network], devices);
    }
}

// ---- The nearest

int adapter_choose(const int *nodes, int count, int node, int turn)
{
    int near[ADAPTERS_MAX], near_count = 0;
    for (int i = 0; i < count; i++)
        if (node >= 0 && nodes[i] == node)
            near[near_count++] = i;
    return near_count ? near[turn % near_count] : turn % count;
}

static place numa_place(int local_rank)
{
    return job.local_places ? job.local_places[local_rank] >> PLACE_LEVEL_BITS : 0;
}

int adapters_own_node(void)
{
    unsigned cpu = 0, node = 0;
    bool is_bound = numa_place(job.local_rank) % (1U << PLACE_LEVEL_BITS) != 0;
    return is_bound && syscall(SYS_getcpu, &cpu, &node, NULL) == 0 ? (int)node : -1;
}

int adapters_choose_for_rank(const int *nodes, int count, int *chosen, int limit)
{
    place own = numa_place(job.local_rank);
    int node = adapters_own_node(), nearby = 0, turn = 0, sharers = 0;
    for (int i = 0; i < count && node >= 0; i++)
        nearby += nodes[i] == node;
    for (int rank = 0; rank < job.local_size; rank++) {
        turn = rank == job.local_rank ? sharers : turn;
        sharers += !nearby || numa_place(rank) == own;
    }
    int share = (int)larger(1, smaller((nearby ? nearby : count) / larger(sharers, 1), limit));
    for (int i = 0; i < share; i++)
        chosen[i] = adapter_choose(nodes, count, nearby ? node : -1, turn + i * sharers);
    return share;
}
