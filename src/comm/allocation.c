#include "comm/allocation.h"

#include "base/map.h"

#include <inttypes.h>
#include <stdlib.h>

static struct map allocated; // by address, so that a bad MPI_Free_mem is an error and not a crash

// Aligning by hand lets malloc reuse a freed block for the next one of its size. posix_memalign asks for more
// than it keeps, and so often cannot.
status allocation_new(int64_t bytes, int64_t alignment, void **memory)
{
    alignment = larger(alignment, CACHE_LINE);
    char *block = malloc((size_t)bytes + (size_t)alignment);
    if (!block)
        return fail(MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes", bytes);
    *memory = block + -(uintptr_t)block % (uint64_t)alignment;
    map_put(&allocated, (uintptr_t)*memory, block);
    return OK;
}

status allocation_free(void *memory)
{
    void *block = map_remove(&allocated, (uintptr_t)memory);
    if (memory && !block)
        return fail(MPI_ERR_BASE, "%p is not from MPI_Alloc_mem, or has been freed", memory);
    free(block);
    return OK;
}
