// What Dunlin keeps for each of the program's devices, and the copies that a device makes by itself.
// Threads may call all of this without a worker's lock.
#pragma once

#include "base/buffer.h"
#include "device/device.h"

enum { CHUNK_BYTES = 512 << 10, CHUNKS_PER_DEVICE = 48 };

// Pinned memory, with a mark for the copy that last used it.
struct chunk {
    char *memory;
    void *mark;
    struct chunk *next_spare;
};

// It is never freed. A context that the program destroys and makes again gets a new one.
struct device {
    void *context, *queue;
    uint64_t pinned_id;
    struct chunk chunks[CHUNKS_PER_DEVICE], *spare;
    int spare_count;
    struct device *next;
};

// The device that has the packed byte at `offset`, and that byte's allocation.
struct device *device_of(const struct buffer *data, int64_t offset, struct allocation *allocation);

// False once the program has destroyed or reset its context.
bool device_is_alive(const struct device *device);

// Takes all or none.
bool device_take_chunks(struct device *device, struct chunk **chunks, int count);
void device_give_chunks(struct device *device, struct chunk *const *chunks, int count);

// Queues the copies between some packed bytes of `data` and a run of any memory.
void device_queue_copy(const struct device *device, enum direction direction, const struct buffer *data,
                       int64_t offset, int64_t bytes, uintptr_t packed);

// The same, and waits for them.
void device_copy(const struct device *device, enum direction direction, const struct buffer *data,
                 int64_t offset, int64_t bytes, uintptr_t packed);

// Where those packed bytes lie, if they are one run of a device's memory; else NULL.
char *device_run(const struct buffer *data, int64_t offset, int64_t bytes);

// The same, for a library that will copy them itself: waits for what the program has queued.
char *device_hand_over(const struct buffer *data, int64_t offset, int64_t bytes);
