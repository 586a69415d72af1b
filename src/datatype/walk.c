// Walks any range of a dataloop's packed bytes, to copy them or to list their runs.
#include "datatype/copy.h"
#include "datatype/dense.h"

#include <stdlib.h>
#include <string.h>

struct walk {
    enum direction direction;
    char *packed; // NULL in a walk that only lists runs
    // Adjacent runs are merged, so each is reported only once the next one is known.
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

static int64_t block_holding(const struct dataloop *loop, int64_t offset)
{
    if (!loop->starts)
        return offset < loop->block_bytes ? 0 : offset / loop->block_bytes;
    int64_t low = 0, high = loop->count;
    if (offset == loop->starts[high])
        return high;
    while (offset > 0 && high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (loop->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static bool is_flat(const struct dataloop *loop)
{
    return !loop->child && !loop->children;
}

static uintptr_t address_of(const struct dataloop *loop, uintptr_t first, int64_t block)
{
    return first + (uintptr_t)dataloop_displacement(loop, block);
}

static struct axis axis_of(const struct dataloop *strided, int64_t count)
{
    return (struct axis){count, strided->stride, strided->block_bytes};
}

// An array of small records goes field by field, a few kilobytes at a time, so that each inner loop is long
// and knows its size.
enum { RECORD_FIELDS_MAX = 8, RECORD_BYTES_MAX = 256, RECORDS_AT_ONCE = 64 };

static bool holds_small_records(const struct dataloop *loop)
{
    return !loop->displacements && loop->child->count <= RECORD_FIELDS_MAX &&
           loop->block_bytes <= RECORD_BYTES_MAX;
}

static void copy_records(const struct walk *walk, const struct dataloop *loop, uintptr_t first, int64_t count)
{
    const struct dataloop *record = loop->child;
    if (copy_dense(walk->direction, walk->packed, loop, first, count))
        return;
    for (int64_t done = 0; done < count; done += RECORDS_AT_ONCE) {
        char *packed = walk->packed + done * loop->block_bytes;
        struct axis records = axis_of(loop, smaller(RECORDS_AT_ONCE, count - done));
        for (int64_t field = 0; field < record->count; field++) {
            int64_t start = dataloop_start(record, field);
            copy_strided(walk->direction, packed + start,
                         address_of(record, address_of(loop, first, done), field), &ONE_ROW, &records,
                         dataloop_start(record, field + 1) - start);
        }
    }
}

// Strided rows may interleave, as the columns of a matrix do. Those that share cache lines then go together.
static bool holds_interleaved_rows(const struct dataloop *loop)
{
    return !loop->displacements && !loop->child->displacements && llabs(loop->stride) <= CACHE_LINE / 2 &&
           llabs(loop->child->stride) >= CACHE_LINE;
}

static void copy_interleaved(const struct walk *walk, const struct dataloop *loop, uintptr_t first,
                             int64_t count)
{
    enum { ROWS_TOGETHER = 8 };
    struct axis rows = axis_of(loop, count), row = axis_of(loop->child, loop->child->count);
    int64_t bytes = loop->child->block_bytes;
    for (int64_t done = 0; done < count; done += ROWS_TOGETHER) {
        rows.count = smaller(ROWS_TOGETHER, count - done);
        copy_strided(walk->direction, walk->packed + done * loop->block_bytes, address_of(loop, first, done),
                     &row, &rows, bytes);
    }
}

static ALWAYS_INLINE void copy_flat(enum direction direction, char *packed, const struct dataloop *loop,
                                    uintptr_t first, int64_t block, int64_t count)
{
    struct axis row = axis_of(loop, count);
    if (loop->starts)
        copy_uneven(direction, packed, first, loop->displacements + block, count, loop->starts + block);
    else if (loop->displacements)
        copy_indexed(direction, packed, first, loop->displacements + block, count, loop->block_bytes);
    else if (!copy_dense(direction, packed, loop, address_of(loop, first, block), count))
        copy_strided(direction, packed, address_of(loop, first, block), &ONE_ROW, &row, loop->block_bytes);
}

// Copies whole blocks with a kernel, if there is one for the dataloop or for its only child. Out of line, to
// keep recursion cheap.
static NOINLINE bool copy_blocks(struct walk *walk, const struct dataloop *loop, uintptr_t first,
                                 int64_t block, int64_t count)
{
    if (is_flat(loop))
        copy_flat(walk->direction, walk->packed, loop, first, block, count);
    else if (!loop->child || !is_flat(loop->child))
        return false;
    else if (holds_small_records(loop))
        copy_records(walk, loop, address_of(loop, first, block), count);
    else if (holds_interleaved_rows(loop))
        copy_interleaved(walk, loop, address_of(loop, first, block), count);
    else
        for (int64_t row = 0; row < count; row++)
            copy_flat(walk->direction, walk->packed + row * loop->block_bytes, loop->child,
                      address_of(loop, first, block + row), 0, loop->child->count);
    walk->packed += dataloop_start(loop, block + count) - dataloop_start(loop, block);
    return true;
}

static void walk_dataloop(struct walk *walk, const struct dataloop *loop, uintptr_t first, int64_t offset,
                          int64_t end)
{
    int64_t block = block_holding(loop, offset), whole_end = block_holding(loop, end);
    while (offset < end && !walk->stopped) {
        int64_t start = dataloop_start(loop, block);
        if (offset == start && whole_end - block > 1 && walk->packed &&
            copy_blocks(walk, loop, first, block, whole_end - block)) {
            block = whole_end;
            offset = dataloop_start(loop, block);
            continue;
        }
        int64_t stop = block < whole_end ? dataloop_start(loop, block + 1) : end;
        const struct dataloop *child = dataloop_child(loop, block);
        uintptr_t address = address_of(loop, first, block++);
        if (child)
            walk_dataloop(walk, child, address, offset - start, stop - start);
        else
            walk_run(walk, address + (uintptr_t)(offset - start), stop - offset);
        offset = stop;
    }
}

void dataloop_pack(const struct dataloop *loop, uintptr_t first, int64_t offset, void *to, int64_t bytes)
{
    walk_dataloop(&(struct walk){.direction = PACK, .packed = to}, loop, first, offset, offset + bytes);
}

void dataloop_unpack(const struct dataloop *loop, uintptr_t first, int64_t offset, const void *from,
                     int64_t bytes)
{
    walk_dataloop(&(struct walk){.direction = UNPACK, .packed = (char *)from}, loop, first, offset,
                  offset + bytes);
}

void dataloop_each_run(const struct dataloop *loop, int64_t first, int64_t offset, int64_t bytes,
                       run_visitor *visit, void *subject)
{
    struct walk walk = {.visit = visit, .subject = subject};
    walk_dataloop(&walk, loop, (uintptr_t)first, offset, offset + bytes);
    report_held_run(&walk);
}
