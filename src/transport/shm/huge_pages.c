#include "transport/shm/huge_pages.h"

#include "base/settings.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

// MADV_COLLAPSE is from Linux 6.1, and older kernels refuse it.
enum { COLLAPSE = 25, PAGE = 4096, HUGE_PAGE = 2 << 20, PAGES_IN_HUGE = HUGE_PAGE / PAGE };

// Collapsing a region costs about as much as it saves on 8 MB of messages. The program may since have mapped
// fresh memory there, so it is repeated now and then, which is cheap if nothing has changed.
enum { BYTES_BEFORE_MOVING = 8 << 20, BYTES_BETWEEN_MOVES = 256 << 20, REGIONS_REMEMBERED = 256 };

static struct huge_region {
    uintptr_t start;
    int64_t bytes_until_move;
    bool is_huge;
} regions[REGIONS_REMEMBERED];
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

// A huge page makes the whole region resident, so memory that is sparsely used would grow.
static bool is_half_resident(void *start)
{
    unsigned char pages[PAGES_IN_HUGE];
    if (sysconf(_SC_PAGESIZE) != PAGE || mincore(start, HUGE_PAGE, pages) != 0)
        return false;
    int resident = 0;
    for (int i = 0; i < PAGES_IN_HUGE; i++)
        resident += pages[i] & 1;
    return resident >= PAGES_IN_HUGE / 2;
}

static bool region_carry(uintptr_t start, int64_t bytes)
{
    struct huge_region *region = &regions[start / HUGE_PAGE % REGIONS_REMEMBERED];
    if (region->start != start)
        *region = (struct huge_region){start, BYTES_BEFORE_MOVING, false};
    region->bytes_until_move -= bytes;
    if (region->bytes_until_move <= 0) {
        region->bytes_until_move = BYTES_BETWEEN_MOVES;
        region->is_huge = is_half_resident((void *)start) && madvise((void *)start, HUGE_PAGE, COLLAPSE) == 0;
    }
    return region->is_huge;
}

bool huge_pages_carry(const void *base, int64_t bytes)
{
    if (!settings.huge_pages || !settings.single_copy)
        return false;
    int64_t in_huge_pages = 0;
    pthread_mutex_lock(&regions_lock);
    for (int64_t done = 0, part = 0; done < bytes; done += part) {
        uintptr_t at = (uintptr_t)base + (uintptr_t)done;
        part = smaller(bytes - done, (int64_t)(HUGE_PAGE - at % HUGE_PAGE));
        in_huge_pages += region_carry(at - at % HUGE_PAGE, part) ? part : 0;
    }
    pthread_mutex_unlock(&regions_lock);
    return 2 * in_huge_pages >= bytes;
}
