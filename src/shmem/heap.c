// The symmetric heap. Every PE runs the same first-fit allocator on the same requests, so blocks get the same
// offsets everywhere. Its records lie outside the heap, where a stray put cannot harm them.
#include "api/calls.h"
#include "base/memory.h"
#include "coll/coll.h"
#include "shmem/state.h"

#include <unistd.h>

// A network may pin a whole segment, so the first is small. Each later one at least doubles the heap.
enum { FIRST_SEGMENT_BYTES = 64 << 20, SEGMENT_ALIGNMENT = 2 << 20, ALIGNMENT_MIN = 16 };

struct heap_block {
    char *start;
    size_t bytes;
    size_t alignment_max;              // that its segment has on every PE
    struct heap_block *before, *after; // in its segment
    bool is_free;
    struct list link; // among the free ones
};

static struct {
    struct list free_blocks;
    struct map used_blocks; // by address
    size_t total_bytes, most_bytes;
    bool has_fixed_size;
} heap = {.free_blocks = EMPTY_LIST(heap.free_blocks)};

static void set_free(struct heap_block *block, bool is_free)
{
    block->is_free = is_free;
    if (is_free)
        list_append(&heap.free_blocks, &block->link);
    else
        list_remove(&block->link);
}

// Returns the second part, which is free.
static struct heap_block *split(struct heap_block *block, size_t bytes)
{
    struct heap_block *rest = duplicate(block, sizeof *block);
    rest->start += bytes;
    rest->bytes -= bytes;
    rest->before = block;
    if (rest->after)
        rest->after->before = rest;
    block->bytes = bytes;
    block->after = rest;
    set_free(rest, true);
    return rest;
}

static void absorb_next(struct heap_block *block)
{
    struct heap_block *next = block->after;
    block->bytes += next->bytes;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    set_free(next, false);
    free(next);
}

static void give_back(struct heap_block *block)
{
    map_remove(&heap.used_blocks, (uintptr_t)block->start);
    set_free(block, true);
    if (block->after && block->after->is_free)
        absorb_next(block);
    if (block->before && block->before->is_free)
        absorb_next(block->before);
}

static char *take(size_t alignment, size_t bytes)
{
    list_each(link, &heap.free_blocks) {
        struct heap_block *block = container_of(link, struct heap_block, link);
        size_t gap = -(uintptr_t)block->start % alignment;
        if (alignment > block->alignment_max || gap + bytes > block->bytes)
            continue;
        if (gap)
            block = split(block, gap);
        if (block->bytes > bytes)
            split(block, bytes);
        set_free(block, false);
        map_put(&heap.used_blocks, (uintptr_t)block->start, block);
        return block->start;
    }
    return NULL;
}

static bool grow(size_t alignment, size_t bytes)
{
    bytes = (size_t)round_up((int64_t)bytes, SEGMENT_ALIGNMENT);
    alignment = (size_t)larger((int64_t)alignment, SEGMENT_ALIGNMENT);
    char *base = segment_add_heap(bytes, alignment);
    if (!base)
        return false;
    heap.total_bytes += bytes;
    struct heap_block block = {.start = base, .bytes = bytes, .alignment_max = alignment};
    set_free(duplicate(&block, sizeof block), true);
    return true;
}

static size_t rounded(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, ALIGNMENT_MIN);
}

static char *take_or_grow(size_t alignment, size_t bytes)
{
    char *start = NULL;
    if (bytes <= heap.most_bytes && alignment <= heap.most_bytes) {
        alignment = (size_t)larger((int64_t)alignment, bytes < CACHE_LINE ? ALIGNMENT_MIN : CACHE_LINE);
        start = take(alignment, rounded(bytes));
        int64_t room = heap.has_fixed_size ? 0 : (int64_t)heap.most_bytes - (int64_t)heap.total_bytes;
        if (!start && (int64_t)bytes <= room &&
            grow(alignment, (size_t)larger((int64_t)bytes, smaller((int64_t)heap.total_bytes, room))))
            start = take(alignment, rounded(bytes));
    }
    if (!start && job.rank == 0) {
        SCOPED char *warning =
            format_string("%s returns NULL: the symmetric heap of %zu MB has no room for %zu bytes, and %s",
                          current_call.name, heap.total_bytes >> 20, bytes,
                          heap.has_fixed_size ? "grows only if SHMEM_SYMMETRIC_SIZE is unset"
                                              : "a host has no more memory");
        boot_warn_once(WARNING_HEAP_FULL, warning);
    }
    return start;
}

void heap_open(size_t limit)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t highest[] = {limit, ~memory};
    must(coll_allreduce(highest, 2, TYPE_UINT64_T, OP_MAX, shmem.world));
    heap.has_fixed_size = highest[0] > 0;
    heap.most_bytes = ~highest[1];
    size_t bytes = heap.has_fixed_size ? highest[0] + CACHE_LINE : FIRST_SEGMENT_BYTES;
    if (!grow(1, bytes))
        shmem_raise(
            fail(MPI_ERR_NO_MEM,
                 "a PE has no memory for a symmetric heap of %zu MB; see SHMEM_SYMMETRIC_SIZE and ulimit -v",
                 bytes >> 20));
    watchers = (void *)take(CACHE_LINE, CACHE_LINE);
}

void heap_close(void)
{
    list_each_safely(link, &heap.free_blocks)
        free(container_of(link, struct heap_block, link));
    for (size_t i = 0; i < heap.used_blocks.capacity; i++)
        free(heap.used_blocks.slots[i].value);
    map_clear(&heap.used_blocks);
}

// Identifies a block by its segment and offset, which are the same on all PEs. 0 for NULL.
static uint64_t name_of(const struct heap_block *block)
{
    const struct segment *segment = block ? segment_of(block->start, 1) : NULL;
    return segment ? (uint64_t)(segment - shmem.segments + 1) << 48 | (uint64_t)(block->start - segment->base)
                   : 0;
}

// The barrier of every call on the heap, which also compares the PEs' arguments.
static void heap_barrier(struct call_scope *scope, const struct heap_block *block, size_t alignment,
                         size_t bytes)
{
    scope_record_all(scope, shmem.world, 0);
    complete_accesses();
    uint32_t digest = (uint32_t)hash_mix(hash_mix(bytes, alignment), name_of(block));
    uint32_t digests[] = {digest, ~digest};
    must(api_allreduce(MPI_IN_PLACE, digests, 2, &builtin_types[TYPE_UINT32_T], &builtin_ops[OP_MAX],
                       shmem.world));
    if (likely(digests[0] == ~digests[1]))
        return;
    uint64_t highest[] = {bytes, ~bytes, name_of(block), ~name_of(block)};
    must(coll_allreduce(highest, LENGTH(highest), TYPE_UINT64_T, OP_MAX, shmem.world));
    if (highest[2] != ~highest[3])
        refuse("PEs disagree about which block to free or resize; all must make the same calls on the heap");
    if (highest[0] != ~highest[1])
        refuse("PEs disagree about the size: PE %d asks for %zu bytes, and another for %zu; all must give "
               "the same",
               job.rank, bytes, (size_t)(bytes == highest[0] ? ~highest[1] : highest[0]));
    refuse("PEs disagree about the alignment, which is %zu on PE %d", alignment, job.rank);
}

void *dunlin_shmem_allocate(struct entry entry, size_t alignment, size_t bytes)
{
    ENTER(entry);
    if (bytes == 0 || alignment == 0 || alignment & (alignment - 1))
        return NULL;
    heap_barrier(&scope, NULL, alignment, bytes);
    return take_or_grow(alignment, bytes);
}

void *dunlin_shmem_allocate_zeroed(struct entry entry, size_t count, size_t bytes_each)
{
    ENTER(entry);
    size_t bytes = 0, old_total = heap.total_bytes;
    if (__builtin_mul_overflow(count, bytes_each, &bytes))
        bytes = SIZE_MAX;
    if (bytes == 0)
        return NULL;
    heap_barrier(&scope, NULL, 1, bytes);
    char *start = take_or_grow(1, bytes);
    if (start && heap.total_bytes == old_total)
        memset(start, 0, bytes);
    must(coll_barrier(shmem.world));
    return start;
}

static bool resize_in_place(struct heap_block *block, size_t bytes)
{
    size_t free_after = block->after && block->after->is_free ? block->after->bytes : 0;
    if (bytes > block->bytes + free_after)
        return false;
    if (free_after)
        absorb_next(block);
    if (block->bytes > rounded(bytes))
        split(block, rounded(bytes));
    return true;
}

void *dunlin_shmem_reallocate(struct entry entry, void *old, size_t bytes)
{
    if (!old)
        return dunlin_shmem_allocate(entry, 1, bytes);
    ENTER(entry);
    struct heap_block *block = map_get(&heap.used_blocks, (uintptr_t)old);
    if (!block)
        refuse("%p is not a block of the symmetric heap, or has been freed", old);
    heap_barrier(&scope, block, 1, bytes);
    if (bytes == 0) {
        give_back(block);
        return NULL;
    }
    if (resize_in_place(block, bytes))
        return old;
    char *start = take_or_grow(1, bytes);
    if (start) {
        memcpy(start, old, block->bytes);
        give_back(block);
    }
    must(coll_barrier(shmem.world));
    return start;
}
