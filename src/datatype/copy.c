#include "datatype/copy.h"

#include "base/long_copy.h"

// A block of `unit` to 2 * `unit` bytes is two moves that may overlap, or one if the compiler can see that
// they are the same. A unit of 0 stands for any size.
static ALWAYS_INLINE void move_block(uintptr_t to, uintptr_t from, size_t bytes, size_t unit)
{
    if (unit)
        memcpy((void *)to, (const void *)from, unit);
    else
        move_bytes((void *)to, (const void *)from, bytes);
    if (unit && !(__builtin_constant_p(bytes) && bytes == unit))
        memcpy((void *)(to + bytes - unit), (const void *)(from + bytes - unit), unit);
}

// Expands `loop(..., bytes, unit)` once for each class of size.
#define BY_SIZE(bytes, loop, ...)                                                                            \
    switch (bytes) {                                                                                         \
    case 1: loop(__VA_ARGS__, 1, 1); break;                                                                  \
    case 2 ... 3: loop(__VA_ARGS__, (size_t)(bytes), 2); break;                                              \
    case 4: loop(__VA_ARGS__, 4, 4); break;                                                                  \
    case 5 ... 7: loop(__VA_ARGS__, (size_t)(bytes), 4); break;                                              \
    case 8: loop(__VA_ARGS__, 8, 8); break;                                                                  \
    case 9 ... 15: loop(__VA_ARGS__, (size_t)(bytes), 8); break;                                             \
    case 16: loop(__VA_ARGS__, 16, 16); break;                                                               \
    case 17 ... 32: loop(__VA_ARGS__, (size_t)(bytes), 16); break;                                           \
    case 33 ... 64: loop(__VA_ARGS__, (size_t)(bytes), 32); break;                                           \
    default: loop(__VA_ARGS__, (size_t)(bytes), 0);                                                          \
    }

static ALWAYS_INLINE void move(enum direction direction, char *packed, uintptr_t noncontiguous, size_t bytes,
                               size_t unit)
{
    if (direction == PACK)
        move_block((uintptr_t)packed, noncontiguous, bytes, unit);
    else
        move_block(noncontiguous, (uintptr_t)packed, bytes, unit);
}

// The packed bytes often lie in another core's cache, and narrow moves alone overlap too few of those misses.
static ALWAYS_INLINE void fetch_ahead(enum direction direction, const char *packed, size_t unit)
{
    enum { BYTES_AHEAD = 1024 };
    const void *line = (const void *)((uintptr_t)packed + BYTES_AHEAD);
    if (unit == 0 || unit > 16)
        return;
    if (direction == PACK)
        prefetch_for_writing(line);
    else
        __builtin_prefetch(line);
}

// Four blocks share each step of the addresses, which would otherwise limit the loop to one block a cycle.
static ALWAYS_INLINE void strided_loop(enum direction direction, char *packed, uintptr_t first,
                                       struct axis rows, struct axis row, size_t bytes, size_t unit)
{
    uintptr_t stride = (uintptr_t)row.stride;
    for (int64_t i = 0; i < rows.count; i++) {
        char *next = packed + i * rows.packed_stride;
        uintptr_t address = first + (uintptr_t)i * (uintptr_t)rows.stride;
        int64_t left = row.count;
        for (; unit && left >= 4; left -= 4, next += 4 * row.packed_stride, address += 4 * stride) {
            fetch_ahead(direction, next, unit);
            move(direction, next, address, bytes, unit);
            move(direction, next + row.packed_stride, address + stride, bytes, unit);
            move(direction, next + 2 * row.packed_stride, address + 2 * stride, bytes, unit);
            move(direction, next + 3 * row.packed_stride, address + 3 * stride, bytes, unit);
        }
        for (; left > 0; left--, next += row.packed_stride, address += stride)
            move(direction, next, address, bytes, unit);
    }
}

void copy_strided(enum direction direction, char *packed, uintptr_t first, const struct axis *rows,
                  const struct axis *row, int64_t block_bytes)
{
    if (direction == PACK) {
        BY_SIZE(block_bytes, strided_loop, PACK, packed, first, *rows, *row)
    } else {
        BY_SIZE(block_bytes, strided_loop, UNPACK, packed, first, *rows, *row)
    }
}

static ALWAYS_INLINE void indexed_loop(enum direction direction, char *packed, uintptr_t first,
                                       const int64_t *displacements, int64_t count, size_t bytes, size_t unit)
{
    int64_t i = 0;
    for (; unit && i + 4 <= count; i += 4) {
        fetch_ahead(direction, packed, unit);
#pragma GCC unroll 4
        for (int64_t j = 0; j < 4; j++, packed += bytes)
            move(direction, packed, first + (uintptr_t)displacements[i + j], bytes, unit);
    }
    for (; i < count; i++, packed += bytes)
        move(direction, packed, first + (uintptr_t)displacements[i], bytes, unit);
}

void copy_indexed(enum direction direction, char *packed, uintptr_t first, const int64_t *displacements,
                  int64_t count, int64_t block_bytes)
{
    if (direction == PACK) {
        BY_SIZE(block_bytes, indexed_loop, PACK, packed, first, displacements, count)
    } else {
        BY_SIZE(block_bytes, indexed_loop, UNPACK, packed, first, displacements, count)
    }
}

static ALWAYS_INLINE void uneven_loop(enum direction direction, char *packed, uintptr_t first,
                                      const int64_t *displacements, int64_t count, const int64_t *starts)
{
    for (int64_t i = 0, start = starts[0]; i < count; i++) {
        size_t bytes = (size_t)(starts[i + 1] - start);
        uintptr_t noncontiguous = first + (uintptr_t)displacements[i];
        if (likely(bytes >= 8 && bytes <= 16))
            move(direction, packed, noncontiguous, bytes, 8);
        else if (bytes > 16 && bytes <= 32)
            move(direction, packed, noncontiguous, bytes, 16);
        else if (bytes > 32 && bytes <= 64)
            move(direction, packed, noncontiguous, bytes, 32);
        else if (bytes >= 4 && bytes < 8)
            move(direction, packed, noncontiguous, bytes, 4);
        else
            move(direction, packed, noncontiguous, bytes, 0);
        packed += bytes;
        start += (int64_t)bytes;
    }
}

void copy_uneven(enum direction direction, char *packed, uintptr_t first, const int64_t *displacements,
                 int64_t count, const int64_t *starts)
{
    if (direction == PACK)
        uneven_loop(PACK, packed, first, displacements, count, starts);
    else
        uneven_loop(UNPACK, packed, first, displacements, count, starts);
}
