// Working memory for collectives. A communicator keeps some for its next calls, since fresh pages cost more
// than a copy.
#pragma once

#include "base/status.h"

// A zeroed pool is empty.
struct scratch_pool {
    struct scratch_block *kept;
    int64_t bytes;
};

// Aligned to a cache line, and not cleared.
status scratch_take(struct scratch_pool *pool, int64_t bytes, char **memory);

// `memory` may be NULL.
void scratch_give_back(struct scratch_pool *pool, char *memory);

void scratch_clear(struct scratch_pool *pool);
