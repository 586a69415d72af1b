// Copying into memory that another core will read.
//
// Between cores that share a cache, plain stores are fastest. Between dies or sockets, stores that bypass the
// caches are up to three times faster. The topology cannot be trusted to say which holds, and a hypervisor
// moves cores from second to second, so a copier times both ways now and then.
#pragma once

#include "base/buffer.h"

// One for each destination, zeroed at first.
struct copier {
    bool streaming;
    unsigned copies;
    int64_t best[2]; // nanoseconds per MB in the current trial, plain and streaming
};

// Shorter copies are not worth the fence that streaming needs.
enum { STREAMING_BYTES_MIN = 2048 };

#ifdef __x86_64__
enum { HAS_STREAMING_STORES = true };
#else
enum { HAS_STREAMING_STORES = false };
#endif

// As buffer_read, with non-temporal stores where the processor has them.
void copy_streaming(char *to, const struct buffer *from, int64_t offset, int64_t bytes);

void copier_copy_long(struct copier *copier, char *to, const struct buffer *from, int64_t offset,
                      int64_t bytes);

// As buffer_read. A release store afterwards publishes the data.
static inline void copier_copy(struct copier *copier, char *to, const struct buffer *from, int64_t offset,
                               int64_t bytes)
{
    if (bytes < STREAMING_BYTES_MIN)
        buffer_read(from, offset, to, bytes);
    else
        copier_copy_long(copier, to, from, offset, bytes);
}
