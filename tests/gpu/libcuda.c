// Stands in for NVIDIA's libcuda.so.1, with two devices, and takes every liberty that its manual allows.
// The processor faults on device memory. Copies happen only once somebody waits for them. Freed addresses are
// used again at once. A reset destroys a context's memory, streams and events, and keeps its handle.
// A reserved range keeps one buffer id whatever is mapped into it.
// A call that the manual leaves undefined aborts.
//
// An empty CUDA_VISIBLE_DEVICES leaves no device, and with DUNLIN_TEST_NO_PEERS they cannot reach each other.
#include "libcuda/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct context {
    bool active;
    int resets;
} contexts[DEVICES];

// A stream or an event.
struct handle {
    struct context *context;
    int resets;
    bool non_blocking;
    struct handle *recorded_in;
    long recorded_at;
};

static struct slot slots[SLOTS];

static struct work {
    struct work *next;
    long number;
    struct handle *stream;
    char *to, *from;
    size_t to_pitch, from_pitch, width, rows;
    char snapshot[];
} * pending, **pending_end = &pending;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
char *arena;
static struct handle default_streams[DEVICES] = {{.context = &contexts[0]}, {.context = &contexts[1]}};
static struct handle handles[4096];
static long handle_count, work_count;
struct driver_counts counts;
static struct cuda_properties default_pools[DEVICES] = {{.device = 0}, {.device = 1}};
uint64_t ids;
static const char *refused;
static __thread struct context *stack[16];
static __thread int depth;

void unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void forbid(bool condition, const char *what)
{
    if (!condition)
        return;
    fprintf(stderr, "test driver: %s\n", what);
    abort();
}

bool is_refused(const char *function)
{
    bool is_named = refused && strcmp(function, refused) == 0;
    counts.refusals += is_named;
    return is_named;
}

#define ENTER_CONTEXT                                                                                        \
    ENTER;                                                                                                   \
    struct context *current = depth ? stack[depth - 1] : NULL;                                               \
    REFUSE_IF(!current || !current->active, INVALID_CONTEXT)

// ---- Devices and contexts

int cuInit(unsigned flags)
{
    LOCK;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    REFUSE_IF(flags, INVALID_VALUE);
    REFUSE_IF(visible && !*visible, NO_DEVICE);
    if (!arena)
        arena = mmap(NULL, (size_t)SLOTS * SLOT_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return arena == MAP_FAILED ? OUT_OF_MEMORY : CUDA_OK;
}

int cuGetErrorName(int result, const char **name)
{
#define NAME(error, value) result == (value) ? "CUDA_ERROR_" #error:
    *name = ERRORS(NAME) NULL;
    return *name ? CUDA_OK : INVALID_VALUE;
}

int cuDriverGetVersion(int *version)
{
    *version = 12040;
    return CUDA_OK;
}

int cuDeviceGetCount(int *count)
{
    ENTER;
    *count = DEVICES;
    return CUDA_OK;
}

int cuDeviceGet(int *device, int ordinal)
{
    ENTER;
    *device = ordinal;
    return (unsigned)ordinal < DEVICES ? CUDA_OK : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int room, int device)
{
    ENTER;
    snprintf(name, (size_t)room, "Test device %d", device);
    return CUDA_OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    ENTER;
    REFUSE_IF((unsigned)device >= DEVICES, INVALID_DEVICE);
    contexts[device].active = true;
    *context = &contexts[device];
    return CUDA_OK;
}

int cuCtxPushCurrent_v2(void *context)
{
    ENTER;
    REFUSE_IF(context != &contexts[0] && context != &contexts[1], INVALID_CONTEXT);
    REFUSE_IF(depth == sizeof stack / sizeof(void *), OUT_OF_MEMORY);
    stack[depth++] = context;
    return CUDA_OK;
}

int cuCtxPopCurrent_v2(void **context)
{
    ENTER;
    REFUSE_IF(depth == 0, INVALID_CONTEXT);
    *context = stack[--depth];
    return CUDA_OK;
}

int cuCtxSetCurrent(void *context)
{
    depth -= depth > 0;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_OK;
}

int cuCtxGetCurrent(void **context)
{
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_OK;
}

int cuCtxGetDevice(int *device)
{
    ENTER_CONTEXT;
    *device = (int)(current - contexts);
    return CUDA_OK;
}

// ---- Streams and events

static struct handle *default_stream(const struct context *context)
{
    return &default_streams[context - contexts];
}

// NULL unless it is alive, and of this context.
static struct handle *checked(struct handle *handle, const struct context *context)
{
    if (!handle)
        return default_stream(context);
    return handle->context == context && handle->resets == context->resets ? handle : NULL;
}

// Does the stream's work up to that number, and the default stream's that it stands behind. NULL does all.
static void carry_out(const struct handle *stream, long last)
{
    long last_own = 0;
    for (const struct work *work = pending; work && work->number <= last; work = work->next)
        last_own = work->stream == stream ? work->number : last_own;
    for (pending_end = &pending; *pending_end;) {
        struct work *work = *pending_end;
        if (stream && (work->number > last_own ||
                       (work->stream != stream &&
                        (stream->non_blocking || work->stream != default_stream(stream->context))))) {
            pending_end = &work->next;
            continue;
        }
        for (size_t row = 0; row < work->rows; row++)
            memcpy(work->to + row * work->to_pitch, work->from + row * work->from_pitch, work->width);
        *pending_end = work->next;
        free(work);
    }
}

static bool has_copies(const struct handle *stream)
{
    const struct work *work = pending;
    while (work && (work->stream != stream || work->rows == 0))
        work = work->next;
    return work;
}

static struct work *enqueue(struct work work, size_t snapshot_bytes)
{
    struct work *added = malloc(sizeof *added + snapshot_bytes);
    *added = work;
    added->number = ++work_count;
    *pending_end = added;
    pending_end = &added->next;
    return added;
}

static int handle_new(void **handle, bool non_blocking)
{
    ENTER_CONTEXT;
    REFUSE_IF(handle_count == sizeof handles / sizeof *handles, OUT_OF_MEMORY);
    handles[handle_count] =
        (struct handle){.context = current, .resets = current->resets, .non_blocking = non_blocking};
    *handle = &handles[handle_count++];
    return CUDA_OK;
}

int cuStreamCreate(void **stream, unsigned flags)
{
    return flags > NON_BLOCKING ? INVALID_VALUE : handle_new(stream, flags);
}

int cuEventCreate(void **event, unsigned flags)
{
    return flags > 3 ? INVALID_VALUE : handle_new(event, false);
}

int cuStreamQuery(void *stream)
{
    ENTER_CONTEXT;
    REFUSE_IF(!checked(stream, current), INVALID_HANDLE);
    return has_copies(checked(stream, current)) ? NOT_READY : CUDA_OK;
}

int cuStreamSynchronize(void *stream)
{
    ENTER_CONTEXT;
    REFUSE_IF(!checked(stream, current), INVALID_HANDLE);
    carry_out(checked(stream, current), work_count);
    return CUDA_OK;
}

int cuEventRecord(void *event, void *stream)
{
    ENTER_CONTEXT;
    REFUSE_IF(!event || !checked(event, current) || !checked(stream, current), INVALID_HANDLE);
    struct handle *mark = event;
    mark->recorded_in = checked(stream, current);
    mark->recorded_at = enqueue((struct work){.stream = mark->recorded_in}, 0)->number;
    return CUDA_OK;
}

int cuEventSynchronize(void *event)
{
    ENTER_CONTEXT;
    const struct handle *mark = event;
    REFUSE_IF(!event || !checked(event, current), INVALID_HANDLE);
    if (mark->recorded_in)
        carry_out(mark->recorded_in, mark->recorded_at);
    return CUDA_OK;
}

// ---- Memory

uint64_t start_of(const struct slot *slot)
{
    return (uintptr_t)arena + (uint64_t)(slot - slots) * SLOT_BYTES;
}

static bool is_in_arena(uint64_t address)
{
    return address - (uintptr_t)arena < (uint64_t)SLOTS * SLOT_BYTES;
}

struct slot *slot_at(uint64_t address)
{
    struct slot *slot = is_in_arena(address) ? &slots[(address - (uintptr_t)arena) / SLOT_BYTES] : NULL;
    return slot && slot->sort != FREE && address - start_of(slot) < slot->bytes ? slot : NULL;
}

void forbid_copies_into(const char *backing, size_t bytes)
{
    for (const struct work *work = pending; work; work = work->next)
        forbid((uintptr_t)work->to - (uintptr_t)backing < bytes,
               "memory was given up before a copy into it had ended");
}

struct slot *free_slot(void)
{
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->sort == FREE)
            return slot;
    return NULL;
}

// Takes over the file.
static int occupy(uint64_t *address, size_t bytes, enum sort sort, struct context *context, int file)
{
    struct slot *slot = free_slot();
    REFUSE_IF(!slot || file < 0, OUT_OF_MEMORY);
    struct stat facts;
    fstat(file, &facts);
    *address = start_of(slot);
    bool is_hidden = sort >= DEVICE;
    char *backing = mmap(is_hidden ? NULL : (void *)(uintptr_t)*address, bytes, PROT_READ | PROT_WRITE,
                         MAP_SHARED | (is_hidden ? 0 : MAP_FIXED), file, 0);
    struct exported origin = {getpid(), file, (int)(context - contexts), facts.st_ino, *address, bytes};
    *slot = (struct slot){sort, context, ++ids, bytes, backing, origin, 1, NULL};
    if (sort == POOLED)
        slot->pool = &default_pools[origin.device];
    return CUDA_OK;
}

void vacate(struct slot *slot)
{
    carry_out(NULL, work_count);
    if (slot->sort >= DEVICE)
        munmap(slot->backing, slot->bytes);
    else if (mmap(slot->backing, slot->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
             MAP_FAILED)
        abort();
    if (slot->sort <= POOLED)
        close(slot->origin.file);
    counts.objects -= slot->sort == RESERVED;
    slot->sort = FREE;
}

static int allocate(uint64_t *address, size_t bytes, enum sort sort)
{
    ENTER_CONTEXT;
    REFUSE_IF(bytes == 0, INVALID_VALUE);
    REFUSE_IF(bytes >= SLOT_BYTES, OUT_OF_MEMORY);
    int file = memfd_create("test device", MFD_CLOEXEC);
    REFUSE_IF(ftruncate(file, (off_t)bytes) != 0, OUT_OF_MEMORY);
    return occupy(address, bytes, sort, current, file);
}

static int release(uint64_t address, enum sort first, enum sort last)
{
    ENTER_CONTEXT;
    struct slot *slot = slot_at(address);
    REFUSE_IF(!slot || address != start_of(slot) || slot->sort < first || slot->sort > last, INVALID_VALUE);
    counts.unmaps += slot->sort == MAPPED;
    if (--slot->references == 0)
        vacate(slot);
    return CUDA_OK;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    return allocate(address, bytes, DEVICE);
}

int cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream)
{
    return stream ? INVALID_HANDLE : allocate(address, bytes, POOLED);
}

int cuMemAllocManaged(uint64_t *address, size_t bytes, unsigned flags)
{
    return flags != CUDA_ATTACH_GLOBAL ? INVALID_VALUE : allocate(address, bytes, MANAGED);
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    uint64_t address = 0;
    int result = flags > 7 ? INVALID_VALUE : allocate(&address, bytes, PINNED);
    *memory = (void *)(uintptr_t)address;
    return result;
}

int cuMemFree_v2(uint64_t address)
{
    return release(address, MANAGED, POOLED);
}

int cuMemFreeHost(void *memory)
{
    return release((uintptr_t)memory, PINNED, PINNED);
}

static bool has_context(const struct slot *slot)
{
    return slot->sort != POOLED && slot->sort != RESERVED;
}

int cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER;
    REFUSE_IF((unsigned)device >= DEVICES, INVALID_DEVICE);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->sort != FREE && has_context(slot) && slot->context == &contexts[device])
            vacate(slot);
    contexts[device] = (struct context){false, contexts[device].resets + 1};
    return CUDA_OK;
}

static bool is_freed_pool_memory(uint64_t address)
{
    const struct slot *slot = is_in_arena(address) ? &slots[(address - (uintptr_t)arena) / SLOT_BYTES] : NULL;
    return slot && slot->sort == FREE && slot->pool;
}

// Managed memory may claim to be of either type.
static int answer(void *value, enum cuda_attribute attribute, uint64_t address)
{
    const struct slot *slot = slot_at(address);
    const struct window *window = slot && slot->sort == RESERVED ? window_at(address) : NULL;
    if (slot && slot->sort == RESERVED && !window)
        slot = NULL;
    const struct resource *resource = window ? window->physical : NULL;
    struct cuda_properties *pool = slot ? slot->pool : NULL;
    bool says_host = slot && (slot->sort == PINNED || (slot->sort == MANAGED && slot->id % 2));
    switch (attribute) {
    case CUDA_CONTEXT: *(void **)value = slot && has_context(slot) ? slot->context : NULL; break;
    case CUDA_MEMORY_TYPE: *(unsigned *)value = !slot ? 0 : says_host ? 1 : 2; break;
    case CUDA_BUFFER_ID: *(uint64_t *)value = slot ? slot->id : 0; break;
    case CUDA_IS_MANAGED: *(bool *)value = slot && slot->sort == MANAGED; break;
    case CUDA_DEVICE:
        *(int *)value = resource ? resource->label.device : slot ? (int)(slot->context - contexts) : -2;
        break;
    case CUDA_HAS_IPC_HANDLE: *(bool *)value = slot && slot->sort == DEVICE; break;
    case CUDA_RANGE_START: *(uint64_t *)value = slot ? start_of(slot) : 0; break;
    case CUDA_SHARE_TYPES:
        *(int *)value = resource ? resource->share_types : pool ? pool->share_types : 0;
        break;
    case CUDA_POOL:
        REFUSE_IF(is_refused("CUDA_POOL"), INVALID_VALUE);
        *(void **)value = pool;
        break;
    case CUDA_BLOCK_ID:
        REFUSE_IF(is_refused("CUDA_BLOCK_ID"), INVALID_VALUE);
        *(uint64_t *)value = resource ? resource->id : slot ? slot->id : 0;
        break;
    default: return INVALID_VALUE;
    }
    return CUDA_OK;
}

int cuPointerGetAttributes(unsigned count, enum cuda_attribute *attributes, void **values, uint64_t address)
{
    ENTER;
    counts.stale_queries += is_freed_pool_memory(address);
    for (unsigned i = 0; i < count; i++)
        REFUSE_IF(attributes[i] == CUDA_BLOCK_ID || answer(values[i], attributes[i], address), INVALID_VALUE);
    return CUDA_OK;
}

int cuPointerGetAttribute(void *value, enum cuda_attribute attribute, uint64_t address)
{
    ENTER_CONTEXT;
    counts.stale_queries += is_freed_pool_memory(address);
    return slot_at(address) ? answer(value, attribute, address) : INVALID_VALUE;
}

int cuMemGetAddressRange_v2(uint64_t *start, size_t *bytes, uint64_t address)
{
    ENTER_CONTEXT;
    const struct slot *slot = slot_at(address);
    const struct window *window = window_at(address);
    REFUSE_IF(!slot || (slot->sort == RESERVED && !window), INVALID_VALUE);
    *start = window ? window->start : start_of(slot);
    *bytes = window ? window->bytes : slot->bytes;
    return CUDA_OK;
}

// ---- Between processes

int cuIpcGetMemHandle(struct cuda_share_handle *handle, uint64_t start)
{
    ENTER_CONTEXT;
    const struct slot *slot = slot_at(start);
    REFUSE_IF(!slot || slot->sort != DEVICE || start != start_of(slot), INVALID_VALUE);
    REFUSE_IF(slot->context != current, INVALID_CONTEXT);
    memcpy(handle, &slot->origin, sizeof slot->origin);
    return CUDA_OK;
}

static int map_origin(uint64_t *start, const struct exported *origin, struct context *context)
{
    char path[64];
    struct stat facts;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", origin->process, origin->file);
    REFUSE_IF(stat(path, &facts) != 0 || facts.st_ino != origin->inode, INVALID_HANDLE);
    int file = open(path, O_RDWR | O_CLOEXEC), result = occupy(start, origin->bytes, MAPPED, context, file);
    if (result == CUDA_OK)
        slot_at(*start)->origin = *origin;
    close(file);
    return result;
}

bool are_peers(int device, int other)
{
    return device == other || !getenv("DUNLIN_TEST_NO_PEERS");
}

int cuIpcOpenMemHandle_v2(uint64_t *start, struct cuda_share_handle handle, unsigned flags)
{
    ENTER_CONTEXT;
    struct exported origin;
    memcpy(&origin, &handle, sizeof origin);
    REFUSE_IF(flags != CUDA_MAP_PEERS, INVALID_VALUE);
    REFUSE_IF(origin.process == getpid(), INVALID_CONTEXT);
    REFUSE_IF(!are_peers(origin.device, (int)(current - contexts)), PEER_ACCESS_UNSUPPORTED);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->sort != MAPPED || slot->context != current || slot->origin.process != origin.process ||
            slot->origin.address != origin.address)
            continue;
        REFUSE_IF(slot->origin.inode != origin.inode, ALREADY_MAPPED);
        slot->references++;
        *start = start_of(slot);
        return CUDA_OK;
    }
    counts.maps++;
    return map_origin(start, &origin, current);
}

int cuIpcCloseMemHandle(uint64_t start)
{
    return release(start, MAPPED, MAPPED);
}

// ---- Copies

// NULL unless the bytes are ordinary memory, or lie within one allocation or mapped range that is open to
// those devices.
static char *backing_of(uint64_t address, size_t bytes, unsigned access)
{
    const struct slot *slot = slot_at(address);
    if (!slot)
        return is_in_arena(address) ? NULL : (char *)(uintptr_t)address;
    if ((slot->sort == RESERVED && !is_mapped(address, bytes, access)) ||
        (slot->pool && access & ~(1U << slot->pool->device)))
        return NULL;
    return address + bytes <= start_of(slot) + slot->bytes ? slot->backing + (address - start_of(slot))
                                                           : NULL;
}

static void count_copy(const struct cuda_copy_2d *copy, const struct handle *stream)
{
    const struct slot *to = slot_at(copy->to.address), *from = slot_at(copy->from.address);
    long *total = !to || !from                                 ? &counts.bytes_pageable
                  : to->sort == PINNED || from->sort == PINNED ? &counts.bytes_pinned
                                                               : &counts.bytes_between_devices;
    *total += (long)(copy->width * copy->rows);
    counts.copies++;
    counts.copies_overlapped += has_copies(stream);
}

static int queue_copy(const struct cuda_copy_2d *copy, void *stream, bool takes_snapshot)
{
    ENTER_CONTEXT;
    unsigned device = 1U << (current - contexts);
    struct work work = {
        .stream = checked(stream, current),
        .to = backing_of(copy->to.address, (copy->rows - 1) * copy->to.pitch + copy->width, device),
        .from = backing_of(copy->from.address, (copy->rows - 1) * copy->from.pitch + copy->width, device),
        .to_pitch = copy->to.pitch,
        .from_pitch = copy->from.pitch,
        .width = copy->width,
        .rows = copy->rows};
    REFUSE_IF(!work.stream, INVALID_HANDLE);
    REFUSE_IF(!work.to || !work.from, INVALID_VALUE);
    if (stream)
        count_copy(copy, work.stream);
    struct work *added = enqueue(work, takes_snapshot ? work.width : 0);
    if (takes_snapshot)
        added->from = memcpy(added->snapshot, work.from, work.width);
    return CUDA_OK;
}

static int queue_run(uint64_t to, uint64_t from, size_t bytes, void *stream, bool takes_snapshot)
{
    struct cuda_copy_2d copy = {{.address = from}, {.address = to}, bytes, 1};
    return queue_copy(&copy, stream, takes_snapshot);
}

int cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, void *stream)
{
    return queue_run(to, from, bytes, stream, false);
}

static bool is_valid_plane(const struct cuda_plane *plane, size_t width)
{
    return plane->memory_type == CUDA_ANY_MEMORY && !plane->x && !plane->y && plane->pitch >= width &&
           plane->pitch <= PITCH_MAX;
}

int cuMemcpy2DAsync_v2(const struct cuda_copy_2d *copy, void *stream)
{
    REFUSE_IF(!is_valid_plane(&copy->to, copy->width) || !is_valid_plane(&copy->from, copy->width),
              INVALID_VALUE);
    return queue_copy(copy, stream, false);
}

// From pageable memory, it may return before the data is on the device.
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes)
{
    return queue_run(to, (uintptr_t)from, bytes, NULL, true);
}

// The real one would wait for other streams as well, and so hide a copy that was left unfinished.
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes)
{
    int result = queue_run((uintptr_t)to, from, bytes, NULL, false);
    return result ? result : cuStreamSynchronize(NULL);
}

// ---- For the tests

struct driver_counts test_driver_counts(void)
{
    LOCK;
    return counts;
}

void test_driver_refuse(const char *function)
{
    LOCK;
    refused = function;
}

char *test_driver_backing(const void *address, size_t bytes)
{
    LOCK;
    return slot_at((uintptr_t)address) ? backing_of((uintptr_t)address, bytes, 0) : NULL;
}
