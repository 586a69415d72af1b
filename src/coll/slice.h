// A part of a buffer's packed bytes, as a buffer of its own. It may start in the middle of an element.
#pragma once

#include "base/buffer.h"

// Storage for the layout of such a part. It must outlive the buffer that buffer_slice returns.
struct slice {
    struct layout layout;
    const struct layout *whole;
    int64_t offset;
};

const struct layout *slice_layout(struct slice *slice, const struct layout *whole, int64_t offset);

static inline struct buffer buffer_slice(const struct buffer *whole, int64_t offset, int64_t bytes,
                                         struct slice *slice)
{
    if (likely(!whole->layout))
        return (struct buffer){(char *)((uintptr_t)whole->base + (uintptr_t)offset), bytes, NULL};
    return (struct buffer){whole->base, bytes, slice_layout(slice, whole->layout, offset)};
}
