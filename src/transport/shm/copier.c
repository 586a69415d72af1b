#include "transport/shm/copier.h"

#ifdef __x86_64__

#include "base/clock.h"

#include <emmintrin.h>

// A trial takes the best of a few copies each way, since page faults and interrupts only ever slow a copy.
// The first trial waits for TRIAL_START copies, by when the reader has had the destination in its cache.
enum { COPIES_PER_PERIOD = 256, TRIAL_START = 40, TRIAL_COPIES = 6, STAGING_BYTES = 4096 };

static void stream(char *to, const char *from, int64_t bytes)
{
    int64_t done = smaller(bytes, (int64_t)(-(uintptr_t)to % CACHE_LINE));
    memcpy(to, from, (size_t)done);
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
#pragma GCC unroll 4
        for (int64_t at = done; at < done + CACHE_LINE; at += (int64_t)sizeof(__m128i))
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
    }
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

void copy_streaming(char *to, const struct buffer *from, int64_t offset, int64_t bytes)
{
    if (!from->layout)
        stream(to, from->base + offset, bytes);
    for (int64_t done = 0; from->layout && done < bytes; done += STAGING_BYTES) {
        _Alignas(CACHE_LINE) char staging[STAGING_BYTES];
        buffer_read(from, offset + done, staging, smaller(STAGING_BYTES, bytes - done));
        stream(to + done, staging, smaller(STAGING_BYTES, bytes - done));
    }
    _mm_sfence();
}

static void copy(bool streaming, char *to, const struct buffer *from, int64_t offset, int64_t bytes)
{
    if (streaming)
        copy_streaming(to, from, offset, bytes);
    else
        buffer_read(from, offset, to, bytes);
}

void copier_copy_long(struct copier *copier, char *to, const struct buffer *from, int64_t offset,
                      int64_t bytes)
{
    unsigned turn = copier->copies++ % COPIES_PER_PERIOD - TRIAL_START;
    if (likely(turn >= TRIAL_COPIES)) {
        copy(copier->streaming, to, from, offset, bytes);
        return;
    }
    bool streaming = turn % 2;
    int64_t start = clock_now();
    copy(streaming, to, from, offset, bytes);
    _mm_mfence();
    int64_t cost = (clock_now() - start) * (1 << 20) / bytes;
    copier->best[streaming] = turn < 2 ? cost : smaller(copier->best[streaming], cost);
    // Streaming must win clearly, because it also makes the reader fetch from memory.
    if (turn == TRIAL_COPIES - 1)
        copier->streaming = 3 * copier->best[true] < 2 * copier->best[false];
}

#else

void copy_streaming(char *to, const struct buffer *from, int64_t offset, int64_t bytes)
{
    buffer_read(from, offset, to, bytes);
}

void copier_copy_long(UNUSED struct copier *copier, char *to, const struct buffer *from, int64_t offset,
                      int64_t bytes)
{
    buffer_read(from, offset, to, bytes);
}

#endif
