// Mapping an allocation takes longer than copying many megabytes, so mappings are kept while they are in use.
// But nobody is told when a program frees memory, and a mapping that outlives its allocation holds on to the
// memory and blocks the address for the next. So whenever an inviter has a new allocation, it looks whether
// earlier ones are gone, and if so, those whom it invites from then on drop all that they have mapped of it.
#include "device/sharing.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"

#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    struct list shared;
    struct map shared_by_id;
    uint64_t frees;
    struct list bounces;
    struct list mappings;
    struct map mappings_by_key;
} sharing = {.lock = PTHREAD_MUTEX_INITIALIZER,
             .shared = EMPTY_LIST(sharing.shared),
             .bounces = EMPTY_LIST(sharing.bounces),
             .mappings = EMPTY_LIST(sharing.mappings)};

// ---- The inviter

struct shared {
    struct list link;
    struct allocation allocation;
    struct share_handle handle;
    bool has_handle;
};

static void forget_freed(void)
{
    list_each_safely(link, &sharing.shared) {
        struct shared *shared = container_of(link, struct shared, link);
        struct allocation now;
        if (device_kind->find(shared->allocation.start, &now) && now.id == shared->allocation.id)
            continue;
        sharing.frees += shared->has_handle;
        map_remove(&sharing.shared_by_id, shared->allocation.id);
        list_remove(link);
        free(shared);
    }
}

static const struct shared *shared_for(const struct device *device, const struct allocation *allocation)
{
    struct shared *shared = map_get(&sharing.shared_by_id, allocation->id);
    if (shared)
        return shared;
    forget_freed();
    shared = allocate(sizeof *shared);
    shared->allocation = *allocation;
    shared->has_handle = device_kind->share(device->queue, allocation->start, &shared->handle);
    list_append(&sharing.shared, &shared->link);
    map_put(&sharing.shared_by_id, allocation->id, shared);
    return shared;
}

static bool invite_to(const struct device *device, uintptr_t address, struct invitation *invitation)
{
    struct allocation allocation;
    if (!device_kind->find(address, &allocation))
        return false;
    const struct shared *shared = shared_for(device, &allocation);
    *invitation =
        (struct invitation){shared->handle, allocation.id, allocation.start, address, sharing.frees};
    return shared->has_handle;
}

// ---- Bounce buffers
//
// Pool and virtual-memory allocations can be exported only if the program asked for that when it made them,
// and the default pool never can. Data for such a room, or for one with gaps, goes by way of a buffer on the
// same device. The second copy there costs far less than a trip through the host's memory.

enum { BOUNCE_BYTES_MIN = 2 << 20, BOUNCE_BYTES_PER_DEVICE = 128 << 20 };

// It is never freed, since others keep it mapped.
struct device_bounce {
    struct list link;
    const struct device *device;
    uintptr_t start;
    int64_t capacity;
    const struct buffer *room; // NULL while it is free
    int64_t bytes;
};

static struct device_bounce *bounce_for(const struct device *device, int64_t bytes)
{
    struct device_bounce wanted = {.device = device, .capacity = BOUNCE_BYTES_MIN}, *best = NULL;
    int64_t total = 0;
    list_each(link, &sharing.bounces) {
        struct device_bounce *each = container_of(link, struct device_bounce, link);
        total += each->device == device ? each->capacity : 0;
        if (each->device == device && !each->room && each->capacity >= bytes &&
            (!best || each->capacity < best->capacity))
            best = each;
    }
    while (wanted.capacity < bytes)
        wanted.capacity *= 2;
    if (best || total + wanted.capacity > BOUNCE_BYTES_PER_DEVICE)
        return best;
    wanted.start = device_kind->allocate_shareable(device->queue, wanted.capacity);
    if (!wanted.start)
        return NULL;
    best = duplicate(&wanted, sizeof wanted);
    list_append(&sharing.bounces, &best->link);
    return best;
}

static bool invite_to_bounce(const struct device *device, const struct buffer *room, int64_t bytes,
                             struct invitation *invitation)
{
    struct device_bounce *bounce = bounce_for(device, bytes);
    if (!bounce || !invite_to(device, bounce->start, invitation))
        return false;
    bounce->room = room;
    bounce->bytes = bytes;
    return true;
}

bool device_invite(const struct buffer *room, int64_t bytes, struct invitation *invitation)
{
    if (!settings.gpu_ipc || !buffer_is_on_device(room))
        return false;
    struct allocation allocation;
    const struct device *device = device_of(room, 0, &allocation);
    if (allocation.where != ALLOCATED_ON_DEVICE)
        return false;
    char *run = device_run(room, 0, bytes);
    pthread_mutex_lock(&sharing.lock);
    bool is_direct = run && invite_to(device, (uintptr_t)run, invitation);
    bool invites = is_direct || invite_to_bounce(device, room, bytes, invitation);
    pthread_mutex_unlock(&sharing.lock);
    if (is_direct)
        device_kind->settle(device->queue);
    return invites;
}

void device_end_invitation(const struct buffer *room, bool was_accepted)
{
    pthread_mutex_lock(&sharing.lock);
    list_each(link, &sharing.bounces) {
        struct device_bounce *bounce = container_of(link, struct device_bounce, link);
        if (bounce->room != room)
            continue;
        if (was_accepted)
            device_copy(bounce->device, UNPACK, room, 0, bounce->bytes, bounce->start);
        bounce->room = NULL;
    }
    pthread_mutex_unlock(&sharing.lock);
}

// ---- The invited

// One device's mapping of another process's allocation.
struct device_mapping {
    struct list link;
    const struct device *device;
    uint64_t inviter, id, frees;
    uintptr_t start; // 0 if the allocation is out of the device's reach
    int64_t used_at;
};

static uint64_t key_of(const struct device_mapping *mapping)
{
    return hash_mix(hash_mix(mapping->inviter, mapping->id), (uintptr_t)mapping->device);
}

static void unmap(struct device_mapping *mapping)
{
    if (mapping->start && device_is_alive(mapping->device))
        device_kind->unmap(mapping->device->queue, mapping->start);
    map_remove(&sharing.mappings_by_key, key_of(mapping));
    list_remove(&mapping->link);
    free(mapping);
}

bool device_unmap_idle(int64_t since)
{
    pthread_mutex_lock(&sharing.lock);
    list_each_safely(link, &sharing.mappings)
        if (container_of(link, struct device_mapping, link)->used_at <= since)
            unmap(container_of(link, struct device_mapping, link));
    bool any = !list_is_empty(&sharing.mappings);
    pthread_mutex_unlock(&sharing.lock);
    return any;
}

// 0 if it is out of the device's reach.
static uintptr_t reach_room(const struct device *device, const struct invitation *invitation,
                            uint64_t inviter)
{
    struct device_mapping wanted = {
        .device = device, .inviter = inviter, .id = invitation->id, .frees = invitation->frees};
    struct device_mapping *mapping = map_get(&sharing.mappings_by_key, key_of(&wanted));
    if (!mapping || mapping->frees != wanted.frees) {
        list_each_safely(link, &sharing.mappings) {
            struct device_mapping *each = container_of(link, struct device_mapping, link);
            if (each->inviter == inviter && each->frees != wanted.frees)
                unmap(each);
        }
        wanted.start = device_kind->map(device->queue, &invitation->handle);
        mapping = duplicate(&wanted, sizeof wanted);
        map_put(&sharing.mappings_by_key, key_of(mapping), mapping);
        list_append(&sharing.mappings, &mapping->link);
    }
    mapping->used_at = clock_now();
    return mapping->start ? mapping->start + invitation->address - invitation->start : 0;
}

bool device_accept(const struct invitation *invitation, uint64_t inviter, const struct buffer *data,
                   int64_t bytes)
{
    struct allocation allocation;
    const struct device *device = device_of(data, 0, &allocation);
    pthread_mutex_lock(&sharing.lock);
    uintptr_t room = inviter ? reach_room(device, invitation, inviter) : invitation->address;
    if (room)
        device_copy(device, PACK, data, 0, bytes, room);
    pthread_mutex_unlock(&sharing.lock);
    return room != 0;
}
