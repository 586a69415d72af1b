// Copying data that is likely to be in another core's cache, or in none.
#pragma once

#include "base/compiler.h"

enum { LONG_COPY_BYTES_MIN = 8 << 10 };

// As memcpy.
void long_copy(char *to, const char *from, size_t bytes);
