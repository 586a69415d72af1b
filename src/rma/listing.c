#include "rma/listing.h"

#include "base/memory.h"
#include "comm/allocation.h"
#include "rma/update.h"

// Puts `region` in the place of the entry at `address`, which is 0 for a free one.
static void replace(struct control *control, uint64_t address, struct listed_region region)
{
    int i = 0;
    while (i < LISTED_REGIONS_MAX && control->listed[i].address != address)
        i++;
    if (i == LISTED_REGIONS_MAX)
        return;
    update_begin(control);
    control->listed[i] = region;
    update_end(control);
}

void listing_add(struct window *window, const void *base, int64_t bytes)
{
    const struct shared_block *block = bytes > 0 ? allocation_find(base, (size_t)bytes) : NULL;
    if (block)
        replace(window->control, 0,
                (struct listed_region){
                    (uintptr_t)base, bytes, {block->offset, block->bytes}, (uintptr_t)block->memory});
}

void listing_remove(struct window *window, const void *base)
{
    replace(window->control, (uintptr_t)base, (struct listed_region){0});
}

static int find(struct control *control, struct span span, struct listed_region *region)
{
    int i = 0;
    update_begin(control);
    for (; i < LISTED_REGIONS_MAX; i++) {
        *region = control->listed[i];
        struct span within = {(int64_t)((uint64_t)span.first - region->address), span.bytes};
        if (region->bytes > 0 && span_fits(within, region->bytes))
            break;
    }
    update_end(control);
    return i;
}

bool listing_find(struct member *target, struct span span, uintptr_t *shift)
{
    struct listed_region region;
    int i = find(target->control, span, &region);
    if (i == LISTED_REGIONS_MAX)
        return false;
    if (!target->listed_blocks)
        target->listed_blocks = allocate_zeroed(LISTED_REGIONS_MAX, sizeof *target->listed_blocks);
    struct shared_block *block = &target->listed_blocks[i];
    if (block->memory && (block->offset != region.block.offset || block->bytes != region.block.bytes)) {
        shared_unmap(block);
        *block = (struct shared_block){0};
    }
    if (!block->memory && shared_map(region.block.offset, region.block.bytes, block) != OK)
        return false;
    *shift = (uintptr_t)block->memory - region.block_address;
    return true;
}

void listing_unmap(struct member *target)
{
    for (int i = 0; target->listed_blocks && i < LISTED_REGIONS_MAX; i++)
        if (target->listed_blocks[i].memory)
            shared_unmap(&target->listed_blocks[i]);
    free(target->listed_blocks);
}
