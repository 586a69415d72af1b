// Finds the heap block or the variable that an address lies in, in a program that was not built to tell.
#pragma once

#include "datatype/datatype.h"

struct extent {
    uintptr_t start;
    int64_t bytes;
    const char *name; // NULL for a heap block
    bool is_freed;
    // Of a local variable that is a number or an array of them; otherwise `element_bytes` is 0.
    int element_bytes;
    enum arithmetic arithmetic;
    const char *type_name;
};

// For a buffer from `low` up to `high`. False if nothing certain is known.
bool heap_block_find(uintptr_t low, uintptr_t high, struct extent *extent);
bool variable_find(uintptr_t low, struct extent *extent);

static inline bool extent_find(uintptr_t low, uintptr_t high, struct extent *extent)
{
    return heap_block_find(low, high, extent) || variable_find(low, extent);
}
