// Mapping an allocation takes longer than copying many megabytes, so mappings are kept. But nobody is told
// when a program frees memory, and a mapping that outlives its allocation holds on to the memory and blocks
// the address for the next. So whenever an inviter has a new allocation, it looks whether earlier ones are
// gone, and if so, those whom it invites from then on drop all that they have mapped of it.
#include "device/sharing.h"

#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// ---- The inviter

struct shared {
    struct list link;
    struct allocation allocation;
    struct share_handle handle;
    bool has_handle;
};

static struct list all_shared = EMPTY_LIST(all_shared);
static struct map shared_by_id;
static uint64_t frees;

static void forget_freed(void)
{
    list_each_safely(link, &all_shared) {
        struct shared *shared = container_of(link, struct shared, link);
        struct allocation now;
        if (device_kind->find(shared->allocation.start, &now) && now.id == shared->allocation.id)
            continue;
        frees += shared->has_handle;
        map_remove(&shared_by_id, shared->allocation.id);
        list_remove(link);
        free(shared);
    }
}

static const struct shared *shared_for(const struct device *device, const struct allocation *allocation)
{
    struct shared *shared = map_get(&shared_by_id, allocation->id);
    if (shared)
        return shared;
    forget_freed();
    shared = allocate(sizeof *shared);
    shared->allocation = *allocation;
    shared->has_handle = device_kind->share(device->queue, allocation->start, &shared->handle);
    list_append(&all_shared, &shared->link);
    map_put(&shared_by_id, allocation->id, shared);
    return shared;
}

bool device_invite(const struct buffer *room, int64_t bytes, struct invitation *invitation)
{
    char *run = settings.gpu_ipc ? device_run(room, 0, bytes) : NULL;
    if (!run)
        return false;
    struct allocation allocation;
    const struct device *device = device_of(room, 0, &allocation);
    if (allocation.where != ALLOCATED_ON_DEVICE)
        return false;
    pthread_mutex_lock(&lock);
    const struct shared *shared = shared_for(device, &allocation);
    bool has_handle = shared->has_handle;
    *invitation = (struct invitation){shared->handle, allocation.id, allocation.start, (uintptr_t)run, frees};
    pthread_mutex_unlock(&lock);
    if (has_handle)
        device_kind->settle(device->queue);
    return has_handle;
}

// ---- The invited

// What one device has mapped of one process.
struct mappings {
    uint64_t frees;
    struct map starts; // by the allocation's id
};

static struct map all_mappings;
static char unreachable; // stands for the start of an allocation that could not be mapped

static struct mappings *mappings_of(const struct device *device, uint64_t inviter)
{
    uint64_t key = hash_mix(inviter, (uintptr_t)device);
    if (!map_get(&all_mappings, key))
        map_put(&all_mappings, key, allocate_zeroed(1, sizeof(struct mappings)));
    return map_get(&all_mappings, key);
}

static void unmap_all(const struct device *device, struct map *starts)
{
    for (size_t i = 0; i < starts->capacity; i++)
        if (starts->slots[i].value && starts->slots[i].value != &unreachable)
            device_kind->unmap(device->queue, (uintptr_t)starts->slots[i].value);
    map_clear(starts);
}

// 0 if it is out of the device's reach.
static uintptr_t reach_room(const struct device *device, const struct invitation *invitation,
                            uint64_t inviter)
{
    struct mappings *mappings = mappings_of(device, inviter);
    if (mappings->frees != invitation->frees)
        unmap_all(device, &mappings->starts);
    mappings->frees = invitation->frees;
    void *start = map_get(&mappings->starts, invitation->id);
    if (!start) {
        uintptr_t mapped = device_kind->map(device->queue, &invitation->handle);
        start = mapped ? (void *)mapped : &unreachable;
        map_put(&mappings->starts, invitation->id, start);
    }
    return start == &unreachable ? 0 : (uintptr_t)start + invitation->address - invitation->start;
}

bool device_accept(const struct invitation *invitation, uint64_t inviter, const struct buffer *data,
                   int64_t bytes)
{
    struct allocation allocation;
    const struct device *device = device_of(data, 0, &allocation);
    pthread_mutex_lock(&lock);
    uintptr_t room = inviter ? reach_room(device, invitation, inviter) : invitation->address;
    if (room)
        device_copy(device, PACK, data, 0, bytes, room);
    pthread_mutex_unlock(&lock);
    return room != 0;
}
