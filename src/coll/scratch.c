#include "coll/scratch.h"

#include <inttypes.h>
#include <stdlib.h>

enum { KEPT_BYTES_MAX = 8 << 20, SMALLEST_BYTES = 256 };

struct scratch_block {
    struct scratch_block *next;
    int64_t bytes;
    _Alignas(CACHE_LINE) char memory[];
};

static NOINLINE status make_scratch(int64_t bytes, char **memory)
{
    int64_t rounded = round_up(bytes, SMALLEST_BYTES);
    struct scratch_block *scratch = aligned_alloc(CACHE_LINE, sizeof *scratch + (size_t)rounded);
    if (!scratch)
        return fail(MPI_ERR_NO_MEM, "there is no memory for %" PRId64 " bytes of working space", bytes);
    scratch->bytes = rounded;
    *memory = scratch->memory;
    return OK;
}

status scratch_take(struct scratch_pool *pool, int64_t bytes, char **memory)
{
    struct scratch_block *scratch = pool->kept;
    if (likely(scratch)) {
        pool->kept = scratch->next;
        pool->bytes -= scratch->bytes;
        if (likely(scratch->bytes >= bytes)) {
            *memory = scratch->memory;
            return OK;
        }
        free(scratch);
    }
    return make_scratch(bytes, memory);
}

void scratch_give_back(struct scratch_pool *pool, char *memory)
{
    if (!memory)
        return;
    struct scratch_block *scratch = container_of(memory, struct scratch_block, memory);
    if (unlikely(pool->bytes + scratch->bytes > KEPT_BYTES_MAX)) {
        free(scratch);
        return;
    }
    pool->bytes += scratch->bytes;
    scratch->next = pool->kept;
    pool->kept = scratch;
}

void scratch_clear(struct scratch_pool *pool)
{
    for (struct scratch_block *next; pool->kept; pool->kept = next) {
        next = pool->kept->next;
        free(pool->kept);
    }
}
