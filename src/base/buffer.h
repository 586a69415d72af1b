// A user's data as the layers below datatypes see it: a sequence of bytes that may be noncontiguous, or in
// device memory. Only the bytes of a buffer with no layout can be touched directly.
#pragma once

#include "base/long_copy.h"
#include "base/object.h"

#include <string.h>

enum direction { PACK, UNPACK };

// Returns false to stop the iteration.
typedef bool run_visitor(void *subject, int64_t displacement, int64_t bytes);

struct buffer;

// Where noncontiguous bytes lie. `offset` counts packed bytes, and a call may start and end anywhere.
struct layout {
    struct object *owner; // keeps the layout alive
    void (*pack)(const struct layout *layout, const char *base, int64_t offset, void *to, int64_t bytes);
    void (*unpack)(const struct layout *layout, char *base, int64_t offset, const void *from, int64_t bytes);
    // NULL unless the data is on a device. Lists those packed bytes in order, as runs at their addresses.
    void (*each_device_run)(const struct layout *layout, const char *base, int64_t offset, int64_t bytes,
                            run_visitor *visit, void *subject);
    // NULL unless the data is on a device. For buffer_copy, when both buffers have layouts.
    void (*device_copy)(const struct buffer *to, const struct buffer *from, int64_t bytes);
};

struct buffer {
    char *base;
    int64_t bytes;               // when packed
    const struct layout *layout; // NULL: the bytes follow one another from `base`
};

static inline struct buffer buffer_of_bytes(const void *base, int64_t bytes)
{
    return (struct buffer){(char *)base, bytes, NULL};
}

static inline bool buffer_is_on_device(const struct buffer *buffer)
{
    return unlikely(buffer->layout) && buffer->layout->each_device_run;
}

// Two overlapping moves: for a short message, calling memcpy costs more than the copy.
static ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

// Up to 8 bytes.
static ALWAYS_INLINE void copy_tiny(char *to, const char *from, size_t bytes)
{
    if (bytes == 8) {
        memcpy(to, from, 8);
    } else if (bytes >= 4) {
        copy_both_ends(to, from, bytes, 4);
    } else if (bytes > 0) {
        copy_both_ends(to, from, bytes, 1);
        to[bytes / 2] = from[bytes / 2];
    }
}

// Up to 64 bytes.
static ALWAYS_INLINE void copy_short(char *to, const char *from, size_t bytes)
{
    if (bytes <= 8)
        copy_tiny(to, from, bytes);
    else if (bytes <= 16)
        copy_both_ends(to, from, bytes, 8);
    else if (bytes <= 32)
        copy_both_ends(to, from, bytes, 16);
    else
        copy_both_ends(to, from, bytes, 32);
}

static inline void buffer_read(const struct buffer *buffer, int64_t offset, void *to, int64_t bytes)
{
    if (bytes == 0)
        return;
    if (likely(!buffer->layout))
        move_bytes(to, buffer->base + offset, (size_t)bytes);
    else
        buffer->layout->pack(buffer->layout, buffer->base, offset, to, bytes);
}

static inline void buffer_write(const struct buffer *buffer, int64_t offset, const void *from, int64_t bytes)
{
    if (bytes == 0)
        return;
    if (unlikely(buffer->layout))
        buffer->layout->unpack(buffer->layout, buffer->base, offset, from, bytes);
    else if (bytes < LONG_COPY_BYTES_MIN)
        move_bytes(buffer->base + offset, from, (size_t)bytes);
    else
        long_copy(buffer->base + offset, from, (size_t)bytes);
}

// Copies as many bytes as both hold.
void buffer_copy(const struct buffer *to, const struct buffer *from);

// An operation that outlives its call holds the layout, since the program may free the datatype.
static inline void buffer_retain(const struct buffer *buffer)
{
    if (unlikely(buffer->layout))
        object_retain(buffer->layout->owner);
}

static inline void buffer_release(const struct buffer *buffer)
{
    if (unlikely(buffer->layout))
        object_release(buffer->layout->owner);
}
