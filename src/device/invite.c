// Nobody is told when a program frees memory, and a mapping that outlives its allocation holds on to the
// memory and blocks the address for the next. So whenever an inviter has a new region, it looks whether
// earlier ones are gone, and if so, those whom it invites from then on drop all that they have mapped of it
// by the same method.
#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/sharing.h"

#include <pthread.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    struct list shared;
    struct map shared_by_id;
    uint64_t frees[IPC_METHODS];
    struct list exports;
    int64_t open_files;
    struct map refusals; // a set, of refusal_key
    struct list bounces;
} inviter = {.lock = PTHREAD_MUTEX_INITIALIZER,
             .shared = EMPTY_LIST(inviter.shared),
             .exports = EMPTY_LIST(inviter.exports),
             .bounces = EMPTY_LIST(inviter.bounces)};

// ---- Regions

static bool list_regions(uintptr_t address, int64_t bytes, struct invitation *invitation)
{
    memset(invitation, 0, offsetof(struct invitation, regions));
    invitation->address = (int64_t)address;
    for (int64_t at = invitation->address; at < invitation->address + bytes;) {
        struct ipc_region region = device_kind->ipc->region_at((uintptr_t)at);
        if (region.method == IPC_NONE || invitation->count == INVITATION_REGIONS_MAX)
            return false;
        if (invitation->count > 0 &&
            (region.method != IPC_VIRTUAL || invitation->regions->method != IPC_VIRTUAL))
            return false;
        invitation->regions[invitation->count++] = region;
        at = region.start + region.bytes;
    }
    return invitation->count > 0;
}

// A region that guests may have mapped.
struct shared {
    struct list link;
    uint64_t id;
    uintptr_t address; // within it
    enum ipc_method method;
    struct ipc_handle handle;
    bool is_exportable;
};

static void forget_freed(void)
{
    list_each_safely(link, &inviter.shared) {
        struct shared *shared = container_of(link, struct shared, link);
        if (device_kind->ipc->region_at(shared->address).id == shared->id)
            continue;
        inviter.frees[shared->method] += shared->is_exportable;
        map_remove(&inviter.shared_by_id, shared->id);
        list_remove(link);
        free(shared);
    }
}

static struct shared *shared_new(const struct ipc_region *region, int64_t address)
{
    struct shared *shared = allocate(sizeof *shared);
    *shared = (struct shared){
        .id = region->id, .address = (uintptr_t)larger(region->start, address), .method = region->method};
    shared->is_exportable =
        region->method == IPC_VIRTUAL || device_kind->ipc->export_handle(region, &shared->handle);
    list_append(&inviter.shared, &shared->link);
    map_put(&inviter.shared_by_id, shared->id, shared);
    return shared;
}

static bool track_regions(struct invitation *invitation)
{
    bool has_looked = false;
    for (int64_t i = 0; i < invitation->count; i++) {
        const struct shared *shared = map_get(&inviter.shared_by_id, invitation->regions[i].id);
        if (!shared && !has_looked) {
            forget_freed();
            has_looked = true;
        }
        if (!shared)
            shared = shared_new(&invitation->regions[i], invitation->address);
        if (!shared->is_exportable)
            return false;
        invitation->handle = shared->handle;
    }
    invitation->frees = inviter.frees[invitation->regions->method];
    return true;
}

// ---- Files

// An invitation with files, which awaits its reply.
struct file_export {
    struct list link;
    const struct buffer *room;
    uint64_t guest;
    struct invitation invitation;
};

static uint64_t refusal_key(const struct invitation *invitation, uint64_t guest)
{
    return hash_mix(guest, invitation->regions->id);
}

// Refusals outlive their regions, so they are dropped now and then. That costs each one more try.
static void note_refusal(const struct invitation *invitation, uint64_t guest)
{
    enum { REFUSALS_MAX = 1 << 15 };
    if (inviter.refusals.count == REFUSALS_MAX)
        map_clear(&inviter.refusals);
    map_put(&inviter.refusals, refusal_key(invitation, guest), &inviter);
}

void invitation_close_files(struct invitation *invitation)
{
    for (int64_t i = 0; i < invitation->count; i++)
        if (invitation->regions[i].file >= 0)
            close(invitation->regions[i].file);
}

// Many messages may be under way, and the program needs descriptors too.
static bool add_files(struct invitation *invitation, const struct buffer *room, uint64_t guest)
{
    if (inviter.open_files + invitation->count > INVITATION_REGIONS_MAX)
        return false;
    bool works = true;
    for (int64_t i = 0; works && i < invitation->count; i++) {
        invitation->regions[i].file = device_kind->ipc->export_file(&invitation->regions[i]);
        works = invitation->regions[i].file >= 0;
    }
    if (!works) {
        invitation_close_files(invitation);
        note_refusal(invitation, guest);
        return false;
    }
    struct file_export *pending = allocate(sizeof *pending);
    *pending = (struct file_export){.room = room, .guest = guest, .invitation = *invitation};
    list_append(&inviter.exports, &pending->link);
    inviter.open_files += invitation->count;
    return true;
}

static void end_export(struct file_export *pending, enum invitation_reply reply)
{
    if (reply == INVITATION_DECLINED)
        note_refusal(&pending->invitation, pending->guest);
    invitation_close_files(&pending->invitation);
    inviter.open_files -= pending->invitation.count;
    list_remove(&pending->link);
    free(pending);
}

// ---- Bounce buffers
//
// Pool memory is never exported, and virtual memory can be only if the program asked for that when it made
// it. Data for such a room, or for one with gaps, goes by way of a buffer on the same device. The second copy
// there costs far less than a trip through the host's memory.
//
// A buffer is never freed, since guests keep it mapped. So that no run of sizes leaves buffers that are
// useless for later ones, messages take slices of a buffer, and each new buffer is at least twice as large as
// the last. A device can thus always get one of the largest size, and all of its others together are smaller.

enum { BOUNCE_BYTES_MIN = 2 << 20, BOUNCE_BYTES_MAX = 128 << 20 };

// Slices start at multiples of this, which keeps copies aligned and the lists short.
enum { SLICE_ALIGNMENT = 64 << 10 };

struct bounce_buffer {
    struct list link;
    const struct device *device;
    uintptr_t start;
    int64_t capacity;
    struct list slices; // by offset
};

// The part of a buffer that one message has, until its invitation ends.
struct bounce_slice {
    struct list link;
    const struct buffer *room;
    int64_t offset, bytes;
};

static struct bounce_buffer *bounce_new(const struct device *device, int64_t capacity)
{
    uintptr_t start = device_kind->allocate_shareable(device->queue, capacity);
    if (!start)
        return NULL;
    struct bounce_buffer *bounce = allocate(sizeof *bounce);
    *bounce = (struct bounce_buffer){.device = device, .start = start, .capacity = capacity};
    list_init(&bounce->slices);
    list_append(&inviter.bounces, &bounce->link);
    return bounce;
}

// Puts the slice in the first gap that is long enough, if there is one.
static bool bounce_place(struct bounce_buffer *bounce, struct bounce_slice *slice)
{
    struct list *next = bounce->slices.next;
    for (slice->offset = 0; next != &bounce->slices; next = next->next) {
        const struct bounce_slice *taken = container_of(next, struct bounce_slice, link);
        if (slice->offset + slice->bytes <= taken->offset)
            break;
        slice->offset = round_up(taken->offset + taken->bytes, SLICE_ALIGNMENT);
    }
    if (slice->offset + slice->bytes > bounce->capacity)
        return false;
    list_append(next, &slice->link); // the list is circular, so that is just before `next`
    return true;
}

// The buffer in which it has placed the slice, or NULL.
static struct bounce_buffer *bounce_for(const struct device *device, struct bounce_slice *slice)
{
    int64_t capacity = BOUNCE_BYTES_MIN;
    list_each(link, &inviter.bounces) {
        struct bounce_buffer *each = container_of(link, struct bounce_buffer, link);
        if (each->device != device)
            continue;
        if (bounce_place(each, slice))
            return each;
        capacity = 2 * each->capacity;
    }
    while (capacity < slice->bytes)
        capacity *= 2;
    struct bounce_buffer *added = capacity <= BOUNCE_BYTES_MAX ? bounce_new(device, capacity) : NULL;
    return added && bounce_place(added, slice) ? added : NULL;
}

static bool invite_to_bounce(const struct device *device, const struct buffer *room, int64_t bytes,
                             struct invitation *invitation)
{
    struct bounce_slice *slice = allocate(sizeof *slice);
    *slice = (struct bounce_slice){.room = room, .bytes = bytes};
    const struct bounce_buffer *bounce = bounce_for(device, slice);
    if (bounce && list_regions(bounce->start + (uintptr_t)slice->offset, bytes, invitation) &&
        track_regions(invitation))
        return true;
    if (bounce)
        list_remove(&slice->link);
    free(slice);
    return false;
}

static void end_slice(struct bounce_buffer *bounce, const struct buffer *room, enum invitation_reply reply)
{
    list_each(link, &bounce->slices) {
        struct bounce_slice *slice = container_of(link, struct bounce_slice, link);
        if (slice->room != room)
            continue;
        if (reply == INVITATION_WRITTEN)
            device_copy(bounce->device, UNPACK, room, 0, slice->bytes,
                        bounce->start + (uintptr_t)slice->offset);
        list_remove(link);
        free(slice);
        return;
    }
}

// ---- Invitations

static bool invite_directly(const struct buffer *room, int64_t bytes, uint64_t guest, bool was_declined,
                            struct invitation *invitation)
{
    char *run = device_run(room, 0, bytes);
    if (!run || !list_regions((uintptr_t)run, bytes, invitation) ||
        map_get(&inviter.refusals, refusal_key(invitation, guest)) || !track_regions(invitation))
        return false;
    if (invitation->regions->method == IPC_HANDLE || !was_declined)
        return true;
    return add_files(invitation, room, guest);
}

struct invitation *device_invite(const struct buffer *room, int64_t bytes, uint64_t guest, bool was_declined)
{
    if (!settings.gpu_ipc || !buffer_is_on_device(room))
        return NULL;
    struct allocation allocation;
    const struct device *device = device_of(room, 0, &allocation);
    if (allocation.where != ALLOCATED_ON_DEVICE)
        return NULL;
    struct invitation *invitation = allocate(sizeof *invitation);
    pthread_mutex_lock(&inviter.lock);
    device_kind->push_context(device->context);
    bool is_direct = invite_directly(room, bytes, guest, was_declined, invitation);
    bool invites = is_direct || invite_to_bounce(device, room, bytes, invitation);
    device_kind->pop_context();
    pthread_mutex_unlock(&inviter.lock);
    if (is_direct)
        device_kind->settle(device->queue);
    if (invites)
        return invitation;
    free(invitation);
    return NULL;
}

void device_end_invitation(const struct buffer *room, enum invitation_reply reply)
{
    pthread_mutex_lock(&inviter.lock);
    list_each_safely(link, &inviter.exports)
        if (container_of(link, struct file_export, link)->room == room)
            end_export(container_of(link, struct file_export, link), reply);
    list_each(link, &inviter.bounces)
        end_slice(container_of(link, struct bounce_buffer, link), room, reply);
    pthread_mutex_unlock(&inviter.lock);
}
