// Memory from MPI_Alloc_mem. It is private, as malloc's is, so a forked child gets a copy of its own.
#pragma once

#include "base/status.h"

status allocation_new(int64_t bytes, int64_t alignment, void **memory);
status allocation_free(void *memory);
