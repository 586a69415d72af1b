// Memory from MPI_Alloc_mem. It lies in shared blocks, so that other ranks of the host can map it.
#pragma once

#include "transport/shm/heap.h"

status allocation_new(int64_t bytes, int64_t alignment, void **memory);
status allocation_free(void *memory);

// The shared block that holds all of these bytes, or NULL.
const struct shared_block *allocation_find(const void *address, size_t bytes);
