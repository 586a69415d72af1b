// Finds the heap block or the variable that an address lies in, without instrumenting the program.
#pragma once

#include "datatype/datatype.h"

struct extent {
    uintptr_t start;
    int64_t bytes;
    const char *name; // NULL for a heap block
    const void *type; // of a local variable, from its debug information; otherwise NULL
    bool is_freed;
    bool seems_freed; // it bears the mark of malloc's thread cache, which a block in use may still have
};

// For memory that the program may be writing, or that a sanitizer guards.
__attribute__((no_sanitize("address", "thread"))) static inline size_t word_at(uintptr_t address)
{
    return *(const volatile size_t *)address;
}

// For a buffer from `low` up to `high`. False if nothing certain is known.
bool heap_block_find(uintptr_t low, uintptr_t high, struct extent *extent);
bool variable_find(uintptr_t low, struct extent *extent);

static inline bool extent_find(uintptr_t low, uintptr_t high, struct extent *extent)
{
    return heap_block_find(low, high, extent) || variable_find(low, extent);
}

// Finds the pointers that hold `address` among the variables of the function that made the MPI call. Each
// extent has the pointer's name, and the size and type of what it points to. Returns how many.
int pointers_find(uintptr_t address, struct extent *pointees, int room);

// A number within a variable, or a byte of padding.
struct scalar {
    int64_t offset, bytes;
    enum arithmetic arithmetic;
    const char *type_name;
    bool is_member; // of a struct
};

// False where the type does not tell, as in a union or an array of characters.
bool variable_scalar_at(const struct extent *variable, int64_t offset, struct scalar *scalar);
