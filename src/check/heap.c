// Reads the blocks of glibc's malloc, which needs no interposition and so knows those from before MPI_Init.
//
//   | size of previous | size, flags | the program's bytes ...  | next chunk
//   ^ chunk                          ^ what malloc returned       its first word is the program's too
//
// The main heap is such chunks from end to end. Another allocator's memory fails that test, and is ignored.
#include "check/extents.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WORD = sizeof(size_t),
    HEADER = 2 * WORD,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    FLAGS = 7,
    MAPPED_BYTES_MIN = 120 << 10
};

// A heap of millions of blocks is walked only now and then.
enum { FIRST_STEPS = 20 << 20, STEPS_FOR_EACH_SEARCH = 4096 };
static int64_t steps_left = FIRST_STEPS;

// A short block that is freed goes to the thread's cache, and gets a mark in its second word.
static size_t cache_mark(void)
{
    static size_t mark;
    if (!mark) {
        void *volatile block = malloc(HEADER);
        uintptr_t address = (uintptr_t)block;
        free(block);
        mark = address ? word_at(address + WORD) : 0;
    }
    return mark;
}

static uintptr_t heap_start(void)
{
    enum { START_BRK_FIELD = 47 };
    static uintptr_t start;
    char line[1024] = "";
    FILE *file = start ? NULL : fopen("/proc/self/stat", "re");
    if (!file)
        return start ? start : UINTPTR_MAX;
    const char *field = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    for (int i = 2; field && i < START_BRK_FIELD; i++)
        field = strchr(field + 1, ' ');
    start = field ? (uintptr_t)round_up((int64_t)strtoull(field, NULL, 10), HEADER) : 0;
    return start = start ? start : UINTPTR_MAX;
}

// Walks the heap as far as the block, or all of it if `to_the_end`. The unallocated top chunk is skipped.
static bool walk(uintptr_t address, bool to_the_end, struct extent *extent)
{
    uintptr_t chunk = heap_start(), end = (uintptr_t)sbrk(0);
    bool found = false;
    while (chunk + HEADER <= end && (to_the_end || (!found && steps_left-- > 0))) {
        size_t size = word_at(chunk + WORD) & ~(size_t)FLAGS;
        if (size < 2 * (size_t)HEADER || size % HEADER || size > end - chunk)
            return false;
        if (address - (chunk + HEADER) < size - WORD && chunk + size + HEADER <= end) {
            *extent = (struct extent){.start = chunk + HEADER,
                                      .bytes = (int64_t)(size - WORD),
                                      .is_freed = !(word_at(chunk + size + WORD) & PREVIOUS_IN_USE)};
            found = true;
        }
        chunk += size;
    }
    return found && (!to_the_end || chunk == end);
}

// A long block has pages of its own, and is recognised only by its first byte.
static bool find_mapped_block(uintptr_t address, struct extent *extent)
{
    size_t page = (size_t)getpagesize();
    unsigned char residence;
    if (address % page != HEADER || mincore((void *)(address - HEADER), 1, &residence) != 0)
        return false;
    size_t size = word_at(address - WORD);
    *extent = (struct extent){.start = address, .bytes = (int64_t)(size - IS_MAPPED - HEADER)};
    return word_at(address - HEADER) == 0 && size % page == IS_MAPPED && extent->bytes >= MAPPED_BYTES_MIN;
}

bool heap_block_find(uintptr_t low, uintptr_t high, struct extent *extent)
{
    if (low < heap_start() || low >= (uintptr_t)sbrk(0))
        return find_mapped_block(low, extent);
    steps_left += STEPS_FOR_EACH_SEARCH;
    if (!walk(low, false, extent))
        return false;
    extent->seems_freed = extent->is_freed || (cache_mark() && word_at(extent->start + WORD) == cache_mark());
    // Before a mistake is reported, a second walk must find the whole heap consistent.
    return (!extent->is_freed && high - extent->start <= (size_t)extent->bytes) || walk(low, true, extent);
}
