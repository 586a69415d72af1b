// Copying data that is likely to be in another core's cache, or in none.
#pragma once

#include "base/compiler.h"

#include <string.h>

enum { LONG_COPY_BYTES_MIN = 8 << 10 };

// As memcpy.
void long_copy(char *to, const char *from, size_t bytes);

// glibc and the kernel copy 2 KB or more with an instruction that runs 20 times slower on AMD's Zen 3 if `to`
// is 1 to 31 bytes further into its page than `from`. That is the case when copying from page-aligned memory
// into a large block from malloc.
static inline bool is_awkward_distance(uintptr_t to, uintptr_t from)
{
    return unlikely((to - from - 1) % 4096 < 31);
}

bool minds_awkward_distances(void);
void move_awkwardly(char *to, const char *from, size_t bytes);

// As memmove.
static ALWAYS_INLINE void move_bytes(void *to, const void *from, size_t bytes)
{
    if (is_awkward_distance((uintptr_t)to, (uintptr_t)from))
        move_awkwardly(to, from, bytes);
    else
        memmove(to, from, bytes);
}
