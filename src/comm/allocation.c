#include "comm/allocation.h"

#include "base/map.h"
#include "base/memory.h"

#include <inttypes.h>
#include <search.h>
#include <unistd.h>

// A shared block costs system calls and a mapping, so small allocations are pieces of one. Their sizes are
// powers of two, and a freed piece waits for the next allocation of its size.
enum { PIECE_BITS_MAX = 16, CARVED_BLOCK_BYTES = 256 << 10 };

struct piece {
    struct piece *next;
};
static struct piece *spare_pieces[PIECE_BITS_MAX + 1];

static void *shared_blocks; // a tsearch tree, by address

// What the program holds, by address.
static struct map pieces;         // to the list that each goes back to
static struct map whole_blocks;   // to the shared block
static struct map private_blocks; // to itself

// Blocks that overlap are equal.
static int compare_blocks(const void *left, const void *right)
{
    const struct shared_block *a = left, *b = right;
    if ((uintptr_t)a->memory + a->bytes <= (uintptr_t)b->memory)
        return -1;
    return (uintptr_t)b->memory + b->bytes <= (uintptr_t)a->memory;
}

const struct shared_block *allocation_find(const void *address, size_t bytes)
{
    const struct shared_block first_byte = {.memory = (void *)address, .bytes = 1};
    const struct shared_block **found = tfind(&first_byte, &shared_blocks, compare_blocks);
    return found && bytes <= (uintptr_t)(*found)->memory + (*found)->bytes - (uintptr_t)address ? *found
                                                                                                : NULL;
}

static struct shared_block *new_block(size_t bytes)
{
    struct shared_block made;
    if (shared_allocate(bytes, &made))
        return NULL;
    struct shared_block *block = duplicate(&made, sizeof made);
    if (!tsearch(block, &shared_blocks, compare_blocks))
        die("out of memory: cannot record a block of MPI_Alloc_mem");
    return block;
}

static void put_back(struct piece **spares, struct piece *piece)
{
    piece->next = *spares;
    *spares = piece;
}

static void *new_piece(size_t bytes)
{
    int bits = 64 - __builtin_clzll(bytes - 1);
    struct piece **spares = &spare_pieces[bits];
    const struct shared_block *block = *spares ? NULL : new_block(CARVED_BLOCK_BYTES);
    for (size_t i = block ? CARVED_BLOCK_BYTES >> bits : 0; i-- > 0;)
        put_back(spares, (void *)((char *)block->memory + (i << bits)));
    struct piece *piece = *spares;
    if (piece) {
        *spares = piece->next;
        map_put(&pieces, (uintptr_t)piece, spares);
    }
    return piece;
}

static void *new_shared(int64_t bytes)
{
    if (bytes <= 1 << PIECE_BITS_MAX)
        return new_piece((size_t)bytes);
    struct shared_block *block = new_block((size_t)bytes);
    if (!block)
        return NULL;
    map_put(&whole_blocks, (uintptr_t)block->memory, block);
    return block->memory;
}

static void *new_private(int64_t bytes, int64_t alignment)
{
    void *memory = NULL;
    if (posix_memalign(&memory, (size_t)alignment, (size_t)bytes) != 0)
        return NULL;
    map_put(&private_blocks, (uintptr_t)memory, memory);
    return memory;
}

status allocation_new(int64_t bytes, int64_t alignment, void **memory)
{
    alignment = larger(alignment, CACHE_LINE);
    int64_t room = larger(bytes, alignment), page = sysconf(_SC_PAGESIZE);
    // Shared pages are not accounted for until they are touched, so only malloc can refuse an absurd size.
    bool share = alignment <= page && (room <= CARVED_BLOCK_BYTES || room / page < sysconf(_SC_PHYS_PAGES));
    void *made = share ? new_shared(room) : NULL;
    if (!made)
        made = new_private(room, alignment);
    if (!made)
        return fail(MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes", bytes);
    *memory = made;
    return OK;
}

status allocation_free(void *memory)
{
    struct piece **spares = map_remove(&pieces, (uintptr_t)memory);
    struct shared_block *block = map_remove(&whole_blocks, (uintptr_t)memory);
    if (spares) {
        put_back(spares, memory);
    } else if (block) {
        tdelete(block, &shared_blocks, compare_blocks);
        shared_free(block);
        free(block);
    } else if (map_remove(&private_blocks, (uintptr_t)memory)) {
        free(memory);
    } else if (memory) {
        return fail(MPI_ERR_BASE, "%p is not from MPI_Alloc_mem, or has been freed", memory);
    }
    return OK;
}
