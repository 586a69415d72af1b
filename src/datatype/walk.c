// Walks any range of a shape's packed bytes, to copy them or to list their runs.
#include "datatype/copy.h"
#include "datatype/shape.h"

#include <string.h>

struct walk {
    enum direction direction;
    char *packed; // NULL in a walk that only lists runs
    // Such a walk holds each run back until it knows that the next does not continue it.
    run_visitor *visit;
    void *subject;
    uintptr_t held;
    int64_t held_bytes;
    bool stopped;
};

static void report_held_run(struct walk *walk)
{
    if (walk->held_bytes > 0 && !walk->stopped)
        walk->stopped = !walk->visit(walk->subject, (int64_t)walk->held, walk->held_bytes);
}

static void walk_run(struct walk *walk, uintptr_t address, int64_t bytes)
{
    if (walk->packed) {
        if (walk->direction == PACK)
            move_bytes(walk->packed, (const void *)address, (size_t)bytes);
        else
            move_bytes((void *)address, walk->packed, (size_t)bytes);
        walk->packed += bytes;
    } else if (walk->held + (uintptr_t)walk->held_bytes == address) {
        walk->held_bytes += bytes;
    } else {
        report_held_run(walk);
        walk->held = address;
        walk->held_bytes = bytes;
    }
}

static int64_t block_holding(const struct shape *shape, int64_t offset)
{
    if (!shape->starts)
        return offset < shape->block_bytes ? 0 : offset / shape->block_bytes;
    int64_t low = 0, high = shape->count;
    if (offset == shape->starts[high])
        return high;
    while (offset > 0 && high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (shape->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static bool is_flat(const struct shape *shape)
{
    return !shape->child && !shape->children;
}

static uintptr_t address_of(const struct shape *shape, uintptr_t first, int64_t block)
{
    return first + (uintptr_t)shape_displacement(shape, block);
}

static void copy_column(enum direction direction, char *packed, int64_t packed_stride, uintptr_t scattered,
                        int64_t stride, int64_t count, int64_t bytes)
{
    if (direction == PACK)
        copy_strided((uintptr_t)packed, packed_stride, scattered, stride, count, bytes);
    else
        copy_strided(scattered, stride, (uintptr_t)packed, packed_stride, count, bytes);
}

// An array of small records goes field by field, a few kilobytes at a time, so that each inner loop is long
// and knows its size.
enum { RECORD_FIELDS_MAX = 8, RECORD_BYTES_MAX = 256, RECORDS_AT_ONCE = 64 };

static bool holds_small_records(const struct shape *shape)
{
    return !shape->displacements && is_flat(shape->child) && shape->child->count <= RECORD_FIELDS_MAX &&
           shape->block_bytes <= RECORD_BYTES_MAX;
}

static void copy_records(const struct walk *walk, const struct shape *shape, uintptr_t first, int64_t count)
{
    const struct shape *record = shape->child;
    for (int64_t done = 0; done < count; done += RECORDS_AT_ONCE) {
        char *packed = walk->packed + done * shape->block_bytes;
        for (int64_t field = 0; field < record->count; field++) {
            int64_t start = shape_start(record, field);
            copy_column(walk->direction, packed + start, shape->block_bytes,
                        address_of(record, address_of(shape, first, done), field), shape->stride,
                        smaller(RECORDS_AT_ONCE, count - done), shape_start(record, field + 1) - start);
        }
    }
}

// Copies whole blocks with a kernel, if there is one for the shape. Out of line, to keep recursion cheap.
static NOINLINE bool copy_blocks(struct walk *walk, const struct shape *shape, uintptr_t first, int64_t block,
                                 int64_t count)
{
    if (!is_flat(shape)) {
        if (!holds_small_records(shape))
            return false;
        copy_records(walk, shape, address_of(shape, first, block), count);
    } else if (shape->starts) {
        copy_uneven(walk->direction, walk->packed, first, shape->displacements + block, count,
                    shape->starts + block);
    } else if (shape->displacements) {
        copy_indexed(walk->direction, walk->packed, first, shape->displacements + block, count,
                     shape->block_bytes);
    } else {
        copy_column(walk->direction, walk->packed, shape->block_bytes, address_of(shape, first, block),
                    shape->stride, count, shape->block_bytes);
    }
    walk->packed += shape_start(shape, block + count) - shape_start(shape, block);
    return true;
}

static void walk_shape(struct walk *walk, const struct shape *shape, uintptr_t first, int64_t offset,
                       int64_t end)
{
    int64_t block = block_holding(shape, offset), whole_end = block_holding(shape, end);
    while (offset < end && !walk->stopped) {
        int64_t start = shape_start(shape, block);
        if (offset == start && whole_end - block > 1 && walk->packed &&
            copy_blocks(walk, shape, first, block, whole_end - block)) {
            block = whole_end;
            offset = shape_start(shape, block);
            continue;
        }
        int64_t stop = block < whole_end ? shape_start(shape, block + 1) : end;
        const struct shape *child = shape_child(shape, block);
        uintptr_t address = address_of(shape, first, block++);
        if (child)
            walk_shape(walk, child, address, offset - start, stop - start);
        else
            walk_run(walk, address + (uintptr_t)(offset - start), stop - offset);
        offset = stop;
    }
}

void shape_pack(const struct shape *shape, uintptr_t first, int64_t offset, void *to, int64_t bytes)
{
    walk_shape(&(struct walk){.direction = PACK, .packed = to}, shape, first, offset, offset + bytes);
}

void shape_unpack(const struct shape *shape, uintptr_t first, int64_t offset, const void *from, int64_t bytes)
{
    walk_shape(&(struct walk){.direction = UNPACK, .packed = (char *)from}, shape, first, offset,
               offset + bytes);
}

void shape_each_run(const struct shape *shape, int64_t first, int64_t offset, int64_t bytes,
                    run_visitor *visit, void *subject)
{
    struct walk walk = {.visit = visit, .subject = subject};
    walk_shape(&walk, shape, (uintptr_t)first, offset, offset + bytes);
    report_held_run(&walk);
}
