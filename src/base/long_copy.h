// Copying data that is likely to be in another core's cache, or in none.
#pragma once

#include "base/compiler.h"

#include <string.h>

enum { LONG_COPY_BYTES_MIN = 8 << 10 };

// As memcpy.
void long_copy(char *to, const char *from, size_t bytes);

void move_across_offsets(char *to, const char *from, size_t bytes);

// As memmove. From 2 KB on, glibc uses an instruction that runs 20 times slower on AMD's Zen 3 if `to` is 1
// to 31 bytes further into its page than `from`. Large blocks from malloc are so against all aligned memory.
static ALWAYS_INLINE void move_bytes(void *to, const void *from, size_t bytes)
{
    if (unlikely(((uintptr_t)to - (uintptr_t)from - 1) % 4096 < 31))
        move_across_offsets(to, from, bytes);
    else
        memmove(to, from, bytes);
}
