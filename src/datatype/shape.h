// Where a datatype's bytes lie, with no trace of how the program described them or of what they mean.
// Shapes are kept in a normal form: what is contiguous is a run, and what is regular has a stride.
#pragma once

#include "base/buffer.h"

// Blocks, each a run of bytes or another shape. The first byte of the first block is at displacement 0.
// Shapes never change, and are shared. Each array is NULL if the member before it serves all blocks.
struct shape {
    int64_t references, count;
    int64_t stride, *displacements;
    int64_t block_bytes, *starts;    // `starts` are offsets among the packed bytes, with one for the end
    struct shape *child, **children; // NULL for a run
    int depth;
};

static inline int64_t shape_displacement(const struct shape *shape, int64_t block)
{
    return shape->displacements ? shape->displacements[block] : block * shape->stride;
}

static inline int64_t shape_start(const struct shape *shape, int64_t block)
{
    return shape->starts ? shape->starts[block] : block * shape->block_bytes;
}

static inline struct shape *shape_child(const struct shape *shape, int64_t block)
{
    return shape->children ? shape->children[block] : shape->child;
}

void shape_release(struct shape *shape);

// A shape, or a run, put in its place.
struct pattern {
    struct shape *shape;
    int64_t displacement, bytes;
};

// The patterns that these two return hold a reference. The caller has ruled out overflow and empty patterns.
struct pattern pattern_repeat(struct pattern pattern, int64_t count, int64_t stride);

// Takes over the parts' references, and uses their array as scratch.
struct pattern pattern_join(struct pattern *parts, int64_t count);

// Copies of the pattern without end, for walking. The result borrows the pattern's shape.
struct shape pattern_tile(struct pattern pattern, int64_t stride);

// Each handles the packed bytes [offset, offset + bytes) of a shape whose first byte is at `first`.
void shape_pack(const struct shape *shape, uintptr_t first, int64_t offset, void *to, int64_t bytes);
void shape_unpack(const struct shape *shape, uintptr_t first, int64_t offset, const void *from,
                  int64_t bytes);
void shape_each_run(const struct shape *shape, int64_t first, int64_t offset, int64_t bytes,
                    run_visitor *visit, void *subject);
