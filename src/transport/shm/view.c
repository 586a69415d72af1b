#include "transport/shm/view.h"

#include "transport/shm/heap.h"

#include <sys/mman.h>

// Offsets are never reused, so a view cannot go stale. It is wide, so that one serves many blocks.
enum { VIEWS = 32, VIEW_STEP = 32 << 20 };

static struct shared_block views[VIEWS];
static unsigned views_made;

char *shared_view(uint64_t offset, size_t bytes)
{
    for (struct shared_block *view = views; view < views + VIEWS; view++)
        if (view->memory && view->offset <= offset && offset + bytes <= view->offset + view->bytes)
            return (char *)view->memory + (offset - view->offset);
    struct shared_block *oldest = &views[views_made++ % VIEWS];
    if (oldest->memory)
        shared_unmap(oldest);
    uint64_t skipped = offset % VIEW_STEP;
    if (shared_map(offset - skipped, (size_t)round_up((int64_t)(skipped + bytes), VIEW_STEP), oldest))
        return NULL;
    madvise(oldest->memory, oldest->bytes, MADV_DONTDUMP);
    return (char *)oldest->memory + skipped;
}
