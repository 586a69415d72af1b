#include "transport/adapters.h"

#include "base/library.h"

#include <dirent.h>
#include <hwloc.h>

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
    {0x8086, 0x24f0, 0x24f1, ADAPTER_OMNI_PATH},
    {0x434e, 0x0000, 0xffff, ADAPTER_OMNI_PATH},
    {0x17db, 0x0501, 0x0501, ADAPTER_SLINGSHOT},
    {0x1d0f, 0xefa0, 0xefaf, ADAPTER_EFA},
};

// Soft-RoCE and soft-iWARP offer verbs on any card, more slowly than TCP.
static bool offers_verbs(const struct hwloc_obj *child)
{
    return child->type == HWLOC_OBJ_OS_DEVICE && child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS &&
           child->name && strncmp(child->name, "rxe", 3) != 0 && strncmp(child->name, "siw", 3) != 0;
}

static unsigned classify(const struct hwloc_obj *device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    for (size_t i = 0; i < LENGTH(known); i++)
        if (pci->vendor_id == known[i].vendor && pci->device_id >= known[i].first_device &&
            pci->device_id <= known[i].last_device)
            return bit(known[i].adapter);
    for (const struct hwloc_obj *child = device->io_first_child; child; child = child->next_sibling)
        if (offers_verbs(child))
            return bit(ADAPTER_RDMA);
    return 0;
}

static bool has_entries(const char *path)
{
    DIR *directory = opendir(path);
    int entries = 0;
    while (directory && readdir(directory))
        entries++;
    if (directory)
        closedir(directory);
    return entries > 2;
}

status adapters_find(unsigned *adapters)
{
    *adapters = 0;
    // Listing devices takes hwloc tens of milliseconds, which a host with no driver for any is spared.
    if (!has_entries("/sys/class/infiniband") && !has_entries("/sys/class/cxi") && !getenv("HWLOC_XMLFILE"))
        return OK;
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
            *adapters |= classify(device);
    hwloc.hwloc_topology_destroy(topology);
    return result;
}
