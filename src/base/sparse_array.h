// Zeroed arrays with an item for each rank, of which few are ever used. Indexing costs what it does in any
// array, and only the pages that have been written take memory.
#pragma once

#include "base/compiler.h"

// The array shares no cache line with other memory.
__attribute__((malloc, returns_nonnull)) void *sparse_array_new(size_t count, size_t bytes_each);

// Takes the same sizes as sparse_array_new. `array` may be NULL.
void sparse_array_free(void *array, size_t count, size_t bytes_each);
