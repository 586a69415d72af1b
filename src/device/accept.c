// Mapping a region takes longer than copying many megabytes, so a guest keeps its mappings while they are in
// use, or until their inviter reports that it has freed memory of the same method.
#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "device/sharing.h"

#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    struct list mappings;
    struct map mappings_by_key;
} guest = {.lock = PTHREAD_MUTEX_INITIALIZER, .mappings = EMPTY_LIST(guest.mappings)};

// One device's mapping of another process's region.
struct device_mapping {
    struct list link;
    const struct device *device;
    uint64_t inviter, frees;
    struct ipc_region region;
    uintptr_t mapped; // 0 if the region is out of the device's reach
    int64_t used_at;
};

static uint64_t key_of(const struct device_mapping *mapping)
{
    return hash_mix(hash_mix(mapping->inviter, mapping->region.id), (uintptr_t)mapping->device);
}

static void unmap(struct device_mapping *mapping)
{
    if (mapping->region.method != IPC_HANDLE) {
        device_kind->ipc->unmap(&mapping->region, mapping->mapped);
    } else if (mapping->mapped && device_is_alive(mapping->device)) {
        device_kind->push_context(mapping->device->context);
        device_kind->ipc->unmap(&mapping->region, mapping->mapped);
        device_kind->pop_context();
    }
    map_remove(&guest.mappings_by_key, key_of(mapping));
    list_remove(&mapping->link);
    free(mapping);
}

bool device_unmap_idle(int64_t since)
{
    pthread_mutex_lock(&guest.lock);
    list_each_safely(link, &guest.mappings)
        if (container_of(link, struct device_mapping, link)->used_at <= since)
            unmap(container_of(link, struct device_mapping, link));
    bool any = !list_is_empty(&guest.mappings);
    pthread_mutex_unlock(&guest.lock);
    return any;
}

// A handle that cannot be mapped is remembered here. A file that cannot is remembered by its inviter.
static struct device_mapping *map_anew(struct device_mapping *wanted, const struct ipc_handle *handle)
{
    list_each_safely(link, &guest.mappings) {
        struct device_mapping *each = container_of(link, struct device_mapping, link);
        if (each->inviter == wanted->inviter && each->region.method == wanted->region.method &&
            each->frees != wanted->frees)
            unmap(each);
    }
    bool is_by_handle = wanted->region.method == IPC_HANDLE;
    if (is_by_handle || wanted->region.file >= 0)
        wanted->mapped = device_kind->ipc->map(&wanted->region, handle);
    if (!wanted->mapped && !is_by_handle)
        return NULL;
    struct device_mapping *mapping = duplicate(wanted, sizeof *wanted);
    map_put(&guest.mappings_by_key, key_of(mapping), mapping);
    list_append(&guest.mappings, &mapping->link);
    return mapping;
}

// Where the region starts in this process, or 0 if it is out of the device's reach.
static uintptr_t reach(const struct device *device, const struct invitation *invitation,
                       const struct ipc_region *region, uint64_t inviter)
{
    struct device_mapping wanted = {
        .device = device, .inviter = inviter, .frees = invitation->frees, .region = *region};
    struct device_mapping *mapping = map_get(&guest.mappings_by_key, key_of(&wanted));
    if (!mapping || mapping->frees != wanted.frees)
        mapping = map_anew(&wanted, &invitation->handle);
    if (!mapping)
        return 0;
    mapping->used_at = clock_now();
    return mapping->mapped;
}

// Virtual memory is closed to the process's other devices, unless the program has opened it.
static uintptr_t reach_own(const struct device *device, const struct ipc_region *region)
{
    struct allocation allocation;
    bool is_open =
        region->method == IPC_HANDLE ||
        (device_kind->find((uintptr_t)region->start, &allocation) && allocation.context == device->context);
    return is_open ? (uintptr_t)region->start : 0;
}

static bool write_regions(const struct device *device, const struct invitation *invitation, uint64_t inviter,
                          const struct buffer *data, int64_t bytes)
{
    uintptr_t starts[INVITATION_REGIONS_MAX];
    for (int64_t i = 0; i < invitation->count; i++) {
        const struct ipc_region *region = &invitation->regions[i];
        starts[i] = inviter ? reach(device, invitation, region, inviter) : reach_own(device, region);
        if (!starts[i])
            return false;
    }
    for (int64_t i = 0; i < invitation->count; i++) {
        const struct ipc_region *region = &invitation->regions[i];
        int64_t first = larger(region->start, invitation->address),
                end = smaller(region->start + region->bytes, invitation->address + bytes);
        device_queue_copy(device, PACK, data, first - invitation->address, end - first,
                          starts[i] + (uintptr_t)(first - region->start));
    }
    device_kind->finish(device->queue);
    return true;
}

enum invitation_reply device_accept(const struct invitation *invitation, uint64_t inviter,
                                    const struct buffer *data, int64_t bytes)
{
    struct allocation allocation;
    const struct device *device = device_of(data, 0, &allocation);
    pthread_mutex_lock(&guest.lock);
    device_kind->push_context(device->context);
    bool has_written = write_regions(device, invitation, inviter, data, bytes);
    device_kind->pop_context();
    pthread_mutex_unlock(&guest.lock);
    return has_written                                 ? INVITATION_WRITTEN
           : invitation->regions->method == IPC_HANDLE ? INVITATION_UNUSED
                                                       : INVITATION_DECLINED;
}
