#include "coll/scratch.h"

#include <inttypes.h>
#include <stdlib.h>

enum { KEPT_BYTES_MAX = 64 << 20, SMALLEST_BYTES = 256 };

struct scratch {
    struct scratch *next;
    int64_t bytes;
    _Alignas(CACHE_LINE) char memory[];
};

static struct scratch *kept;
static int64_t kept_bytes;

static NOINLINE status make_scratch(int64_t bytes, char **memory)
{
    int64_t rounded = round_up(bytes, SMALLEST_BYTES);
    struct scratch *scratch = aligned_alloc(CACHE_LINE, sizeof *scratch + (size_t)rounded);
    if (!scratch)
        return fail(MPI_ERR_NO_MEM, "there is no memory for %" PRId64 " bytes of working space", bytes);
    scratch->bytes = rounded;
    *memory = scratch->memory;
    return OK;
}

status scratch_take(int64_t bytes, char **memory)
{
    struct scratch *scratch = kept;
    if (likely(scratch)) {
        kept = scratch->next;
        kept_bytes -= scratch->bytes;
        if (likely(scratch->bytes >= bytes)) {
            *memory = scratch->memory;
            return OK;
        }
        free(scratch);
    }
    return make_scratch(bytes, memory);
}

void scratch_give_back(char *memory)
{
    struct scratch *scratch = container_of(memory, struct scratch, memory);
    if (unlikely(kept_bytes + scratch->bytes > KEPT_BYTES_MAX)) {
        free(scratch);
        return;
    }
    kept_bytes += scratch->bytes;
    scratch->next = kept;
    kept = scratch;
}
