#include "device/queue.h"

#include "base/memory.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *devices; // newest first

// ---- Runs

struct run {
    int64_t address, bytes;
};

static bool take_first(void *first, int64_t address, int64_t bytes)
{
    *(struct run *)first = (struct run){address, bytes};
    return false;
}

static struct run first_run(const struct buffer *data, int64_t offset, int64_t bytes)
{
    struct run first = {0};
    data->layout->each_device_run(data->layout, data->base, offset, bytes, take_first, &first);
    return first;
}

char *device_run(const struct buffer *data, int64_t offset, int64_t bytes)
{
    if (!buffer_is_on_device(data))
        return NULL;
    struct run first = first_run(data, offset, bytes);
    return first.bytes == bytes ? (char *)(uintptr_t)first.address : NULL;
}

char *device_hand_over(const struct buffer *data, int64_t offset, int64_t bytes)
{
    struct allocation allocation;
    char *run = device_run(data, offset, bytes);
    if (!run)
        return NULL;
    const struct device *device = device_of(data, offset, &allocation);
    if (allocation.where != ALLOCATED_ON_DEVICE)
        return NULL;
    device_kind->settle(device->queue);
    return run;
}

// ---- Devices

static uint64_t pinned_id(const struct device *device)
{
    struct allocation found;
    return device_kind->find((uintptr_t)device->chunks[0].memory, &found) ? found.id : 0;
}

static struct device *device_new(void *context)
{
    struct device *device = allocate_zeroed(1, sizeof *device);
    device->context = context;
    device->queue = device_kind->queue_new(context);
    char *pinned = device_kind->allocate_pinned(device->queue, (int64_t)CHUNKS_PER_DEVICE * CHUNK_BYTES);
    for (int64_t i = 0; i < CHUNKS_PER_DEVICE; i++) {
        device->chunks[i] =
            (struct chunk){pinned + i * CHUNK_BYTES, device_kind->mark_new(device->queue), device->spare};
        device->spare = &device->chunks[i];
    }
    device->spare_count = CHUNKS_PER_DEVICE;
    device->pinned_id = pinned_id(device);
    device->next = devices;
    return devices = device;
}

// A context keeps its handle through cudaDeviceReset, and loses all else. The pinned memory shows that.
bool device_is_alive(const struct device *device)
{
    return pinned_id(device) == device->pinned_id;
}

struct device *device_of(const struct buffer *data, int64_t offset, struct allocation *allocation)
{
    const void *address = (const void *)(uintptr_t)first_run(data, offset, 1).address;
    if (!device_find(address, allocation))
        die("a buffer began in GPU memory, but its byte at %p is not there: it was freed too soon, runs past "
            "its allocation, or mixes host and GPU memory",
            address);
    pthread_mutex_lock(&lock);
    struct device *device = devices;
    while (device && device->context != allocation->context)
        device = device->next;
    if (!device || !device_is_alive(device))
        device = device_new(allocation->context);
    pthread_mutex_unlock(&lock);
    return device;
}

bool device_take_chunks(struct device *device, struct chunk **chunks, int count)
{
    pthread_mutex_lock(&lock);
    bool enough = device->spare_count >= count;
    for (int i = 0; enough && i < count; i++, device->spare_count--) {
        chunks[i] = device->spare;
        device->spare = chunks[i]->next_spare;
    }
    pthread_mutex_unlock(&lock);
    return enough;
}

void device_give_chunks(struct device *device, struct chunk *const *chunks, int count)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++, device->spare_count++) {
        chunks[i]->next_spare = device->spare;
        device->spare = chunks[i];
    }
    pthread_mutex_unlock(&lock);
}

// ---- Copies

// Each copy costs microseconds, so runs are gathered into grids. Several are open at once: an array of
// records makes one for each field.
enum { OPEN_GRIDS = 8 };

struct grid_batch {
    void *queue;
    enum direction direction;
    uintptr_t packed;
    int64_t opened;
    struct grid grids[OPEN_GRIDS];
};

static bool add_row(struct grid *grid, const struct grid *row)
{
    int64_t to_step = (int64_t)(row->to - grid->to), from_step = (int64_t)(row->from - grid->from);
    if (row->width != grid->width)
        return false;
    if (grid->rows == 1 && to_step >= row->width && from_step >= row->width) {
        grid->to_pitch = to_step;
        grid->from_pitch = from_step;
    } else if (grid->rows == 1 || to_step != grid->rows * grid->to_pitch ||
               from_step != grid->rows * grid->from_pitch) {
        return false;
    }
    grid->rows++;
    return true;
}

static bool gather_run(void *subject, int64_t address, int64_t bytes)
{
    struct grid_batch *gathering = subject;
    bool packs = gathering->direction == PACK;
    struct grid row = {.to = packs ? gathering->packed : (uintptr_t)address,
                       .from = packs ? (uintptr_t)address : gathering->packed,
                       .width = bytes,
                       .rows = 1};
    gathering->packed += (uintptr_t)bytes;
    for (int64_t i = gathering->opened - 1; i >= larger(0, gathering->opened - OPEN_GRIDS); i--)
        if (add_row(&gathering->grids[i % OPEN_GRIDS], &row))
            return true;
    struct grid *oldest = &gathering->grids[gathering->opened % OPEN_GRIDS];
    if (gathering->opened++ >= OPEN_GRIDS)
        device_kind->copy(gathering->queue, oldest);
    *oldest = row;
    return true;
}

void device_queue_copy(const struct device *device, enum direction direction, const struct buffer *data,
                       int64_t offset, int64_t bytes, uintptr_t packed)
{
    struct grid_batch gathering = {.queue = device->queue, .direction = direction, .packed = packed};
    data->layout->each_device_run(data->layout, data->base, offset, bytes, gather_run, &gathering);
    for (int64_t i = 0; i < smaller(gathering.opened, OPEN_GRIDS); i++)
        device_kind->copy(device->queue, &gathering.grids[i]);
}

void device_copy(const struct device *device, enum direction direction, const struct buffer *data,
                 int64_t offset, int64_t bytes, uintptr_t packed)
{
    device_queue_copy(device, direction, data, offset, bytes, packed);
    device_kind->finish(device->queue);
}
