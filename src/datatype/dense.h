// Short blocks that lie close together, copied a cache line's worth at a time where the processor can
// permute bytes. The gaps between them are neither read nor written.
#pragma once

#include "datatype/dataloop.h"

// Copies `count` blocks of a strided dataloop that has no child, or a flat one. False if it does not suit.
bool copy_dense(enum direction direction, char *packed, const struct dataloop *loop, uintptr_t first,
                int64_t count);
