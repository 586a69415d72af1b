#include "base/memory.h"

#include "base/status.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *required(void *memory, size_t bytes)
{
    if (unlikely(!memory))
        die("out of memory: cannot allocate %zu bytes", bytes);
    return memory;
}

void *allocate(size_t bytes)
{
    return required(malloc(bytes ? bytes : 1), bytes);
}

void *allocate_zeroed(size_t count, size_t bytes_each)
{
    return required(calloc(count ? count : 1, bytes_each), count * bytes_each);
}

// Processors fetch lines in pairs.
void *allocate_apart(size_t bytes)
{
    enum { PAIR = 2 * CACHE_LINE };
    bytes = (size_t)round_up((int64_t)bytes, PAIR);
    return memset(required(aligned_alloc(PAIR, bytes), bytes), 0, bytes);
}

void *allocate_pages(size_t bytes)
{
    bytes = (size_t)round_up((int64_t)bytes, getpagesize());
    return required(aligned_alloc((size_t)getpagesize(), bytes), bytes);
}

void *reallocate(void *old, size_t count, size_t bytes_each)
{
    return required(reallocarray(old, count ? count : 1, bytes_each), count * bytes_each);
}

void *room_for_one_more(void *array, int64_t count, size_t bytes_each)
{
    // It grows at each power of two.
    return count & (count - 1) ? array : reallocate(array, 2 * (size_t)count + 2, bytes_each);
}

void *duplicate(const void *data, size_t bytes)
{
    void *copy = allocate(bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *duplicate_string(const char *string)
{
    return duplicate(string, strlen(string) + 1);
}

char *format_list(const char *format, va_list arguments)
{
    char *string = NULL;
    int length = vasprintf(&string, format, arguments);
    return required(length < 0 ? NULL : string, strlen(format));
}

char *format_string(const char *format, ...)
{
    char *string;
    FORMAT_ARGUMENTS(string, format);
    return string;
}
