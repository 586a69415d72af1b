#include "rma/regions.h"

#include "base/memory.h"

#include <inttypes.h>
#include <search.h>

struct attached_region {
    uint64_t first, last;
};

// Regions that overlap compare as equal.
static int compare_regions(const void *left, const void *right)
{
    const struct attached_region *a = left, *b = right;
    return a->last < b->first ? -1 : b->last < a->first;
}

static struct attached_region *find(const struct regions *regions, uint64_t first, uint64_t last)
{
    struct attached_region **found =
        tfind(&(struct attached_region){first, last}, &regions->tree, compare_regions);
    return found ? *found : NULL;
}

status regions_attach(struct regions *regions, const void *base, int64_t bytes)
{
    if (bytes == 0) {
        regions->empty_ones++;
        return OK;
    }
    struct attached_region region = {(uintptr_t)base, (uintptr_t)base + (uint64_t)bytes - 1};
    const struct attached_region *other = find(regions, region.first, region.last);
    if (other)
        return fail(MPI_ERR_RMA_ATTACH,
                    "the %" PRId64 " bytes at %p overlap the %" PRIu64 " that are attached at %#" PRIx64,
                    bytes, base, other->last - other->first + 1, other->first);
    if (!tsearch(duplicate(&region, sizeof region), &regions->tree, compare_regions))
        die("out of memory: cannot record a region of a window");
    return OK;
}

status regions_detach(struct regions *regions, const void *base)
{
    struct attached_region *region = find(regions, (uintptr_t)base, (uintptr_t)base);
    if (region && region->first == (uintptr_t)base) {
        tdelete(region, &regions->tree, compare_regions);
        free(region);
    } else if (regions->empty_ones > 0) {
        regions->empty_ones--;
    } else {
        return fail(MPI_ERR_ARG, "no memory is attached at %p", base);
    }
    return OK;
}

bool regions_cover(const struct regions *regions, uint64_t address, uint64_t bytes)
{
    for (uint64_t at = address; at - address < bytes;) {
        const struct attached_region *region = find(regions, at, at);
        if (!region)
            return false;
        at = region->last + 1;
    }
    return true;
}

void regions_clear(struct regions *regions)
{
    tdestroy(regions->tree, free);
    *regions = (struct regions){0};
}
