#include "rma/listing.h"

#include "base/memory.h"
#include "comm/allocation.h"

struct region {
    uint64_t address, bytes;
    struct block_name block;
    uint64_t block_address;
};

// Puts `region` in the place of the entry at `address`, which is 0 for a free one. Only the owner writes.
static void replace(struct control *control, uint64_t address, struct region region)
{
    struct listed_region *entry = control->listed, *end = entry + LISTED_REGIONS_MAX;
    while (entry < end && entry->address != address)
        entry++;
    if (entry == end)
        return;
    control->listing_version++;
    entry->address = region.address;
    entry->bytes = region.bytes;
    entry->block_offset = region.block.offset;
    entry->block_bytes = region.block.bytes;
    entry->block_address = region.block_address;
    control->listing_version++;
}

void listing_add(struct window *window, const void *base, int64_t bytes)
{
    const struct shared_block *block = bytes > 0 ? allocation_find(base, (size_t)bytes) : NULL;
    if (block)
        replace(
            window->control, 0,
            (struct region){
                (uintptr_t)base, (uint64_t)bytes, {block->offset, block->bytes}, (uintptr_t)block->memory});
}

void listing_remove(struct window *window, const void *base)
{
    replace(window->control, (uintptr_t)base, (struct region){0});
}

// A list that is changing holds nothing: a packet is better than waiting for its owner.
static int find(const struct control *control, struct span span, struct region *region)
{
    uint64_t version = control->listing_version;
    for (int i = 0; i < LISTED_REGIONS_MAX && version % 2 == 0; i++) {
        const struct listed_region *entry = &control->listed[i];
        uint64_t address = entry->address, bytes = entry->bytes;
        struct span within = {(int64_t)((uint64_t)span.first - address), span.bytes};
        if (bytes > 0 && span_fits(within, (int64_t)bytes)) {
            *region = (struct region){
                address, bytes, {entry->block_offset, entry->block_bytes}, entry->block_address};
            return control->listing_version == version ? i : LISTED_REGIONS_MAX;
        }
    }
    return LISTED_REGIONS_MAX;
}

bool listing_find(struct member *target, struct span span, uintptr_t *shift)
{
    struct region region = {0};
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
