// Moving a device's data to and from the host's memory, through pinned chunks.
#pragma once

#include "device/queue.h"

// The layout of one run of a device's memory.
INTERNAL const struct layout device_run_layout;

// The `pack` and `unpack` of any layout with `each_device_run`. The copy is complete when they return.
void device_pack(const struct layout *layout, const char *base, int64_t offset, void *to, int64_t bytes);
void device_unpack(const struct layout *layout, char *base, int64_t offset, const void *from, int64_t bytes);

// Their `device_copy`.
void device_buffer_copy(const struct buffer *to, const struct buffer *from, int64_t bytes);

// Serves many small reads, or many small writes, with a few long copies that run while the host works: it
// reads ahead and writes behind. There is a buffer for the chunk in use, the next and the last.
enum { STAGER_BUFFERS = 3 };

struct stager {
    struct layout layout;
    struct buffer data;
    int64_t start;
    struct device *device;
    int buffer_count; // 0 until it has chunks
    int turn;         // the buffer that is being written
    struct chunk *chunks[STAGER_BUFFERS];
    struct staging_buffer {
        int64_t offset, bytes;
        enum { STAGING_IDLE, STAGING_FILLING, STAGING_COPYING } state;
    } buffers[STAGER_BUFFERS];
};

// Returns a buffer that stands for `data`, which is on a device, until stager_close.
struct buffer stager_open(struct stager *stager, const struct buffer *data);

// What was written is on the device when this returns.
void stager_close(struct stager *stager);
