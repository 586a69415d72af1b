// Allocation for bookkeeping: it succeeds or ends the job with a message. Memory whose size is the user's
// choice, such as a copy of a message, comes from malloc, and its failure is MPI_ERR_NO_MEM.
#pragma once

#include "base/compiler.h"

#include <stdarg.h>
#include <stdlib.h>

__attribute__((malloc, returns_nonnull)) void *allocate(size_t bytes);
__attribute__((malloc, returns_nonnull)) void *allocate_zeroed(size_t count, size_t bytes_each);
__attribute__((returns_nonnull)) void *reallocate(void *old, size_t count, size_t bytes_each);
__attribute__((malloc, returns_nonnull)) void *duplicate(const void *data, size_t bytes);
__attribute__((malloc, returns_nonnull)) char *duplicate_string(const char *string);
__attribute__((malloc, returns_nonnull)) PRINTF_LIKE(1) char *format_string(const char *format, ...);

// Zeroed, and sharing no cache line with other memory: for what threads of different workers write.
__attribute__((malloc, returns_nonnull)) void *allocate_apart(size_t bytes);

// Sharing no page with other memory.
__attribute__((malloc, returns_nonnull)) void *allocate_pages(size_t bytes);

// Returns `array` with room for item number `count`. It must start as NULL, and grow only by this call.
void *room_for_one_more(void *array, int64_t count, size_t bytes_each);

// In a printf-like function, formats the arguments into a new string, `text`, which the caller frees.
#define FORMAT_ARGUMENTS(text, format)                                                                       \
    do {                                                                                                     \
        va_list arguments_;                                                                                  \
        va_start(arguments_, format);                                                                        \
        (text) = format_list(format, arguments_);                                                            \
        va_end(arguments_);                                                                                  \
    } while (0)
__attribute__((malloc, returns_nonnull)) char *format_list(const char *format, va_list arguments);

// Frees a local pointer when it goes out of scope, so that TRY can leave early.
#define SCOPED __attribute__((cleanup(free_scoped)))
static inline void free_scoped(void *pointer)
{
    free(*(void **)pointer);
}
