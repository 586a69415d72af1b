// A dataloop says where a datatype's bytes lie, however the program described them and whatever they mean.
// It is kept in a normal form: what is contiguous is one run of bytes, and what is regular has a stride.
//
//   3 x {int, double}    count 3, stride 16, block_bytes 12
//                          '- child: count 2, displacements {0, 8}, starts {0, 4, 12}
//   in memory            |iiii....dddddddd|iiii....dddddddd|iiii....dddddddd|
//   packed               |iiiidddddddd|iiiidddddddd|iiiidddddddd|
#pragma once

#include "base/buffer.h"

// Each block is a run or a child dataloop, and the first starts at displacement 0. Dataloops never change,
// and are shared. An array is NULL when the scalar that is declared before it holds for all blocks.
struct dataloop {
    _Atomic int64_t references; // a type may be destroyed on any worker
    int64_t count;
    int64_t stride, *displacements;
    int64_t block_bytes, *starts;       // `starts` are offsets among the packed bytes, with one for the end
    struct dataloop *child, **children; // NULL for a run
    int depth;
};

static inline int64_t dataloop_displacement(const struct dataloop *loop, int64_t block)
{
    return loop->displacements ? loop->displacements[block] : block * loop->stride;
}

static inline int64_t dataloop_start(const struct dataloop *loop, int64_t block)
{
    return loop->starts ? loop->starts[block] : block * loop->block_bytes;
}

static inline struct dataloop *dataloop_child(const struct dataloop *loop, int64_t block)
{
    return loop->children ? loop->children[block] : loop->child;
}

// Both accept NULL.
struct dataloop *dataloop_retain(struct dataloop *loop);
void dataloop_release(struct dataloop *loop);

// Both repeat `inner`, or a run if that is NULL, which has `bytes`. dataloop_tile is for walking any number
// of elements, and takes no reference to `inner`.
void dataloop_tile(struct dataloop *tiling, struct dataloop *inner, int64_t bytes, int64_t stride);
struct dataloop *dataloop_repeat(struct dataloop *inner, int64_t bytes, int64_t count, int64_t stride);

// A dataloop, or a run if that is NULL, at a displacement.
struct pattern {
    struct dataloop *loop;
    int64_t displacement, bytes;
};

// The result holds a reference. The caller has ruled out overflow and empty patterns.
static ALWAYS_INLINE struct pattern pattern_repeat(struct pattern pattern, int64_t count, int64_t stride)
{
    struct dataloop *loop = NULL;
    if (count > 1 && (pattern.loop || stride != pattern.bytes))
        loop = dataloop_repeat(pattern.loop, pattern.bytes, count, stride);
    else if (pattern.loop)
        loop = dataloop_retain(pattern.loop);
    return (struct pattern){loop, pattern.displacement, pattern.bytes * count};
}

// A list is a dataloop that is being made, block by block. It has both arrays, and is NULL at first.
struct dataloop *blocks_make_room(struct dataloop *list, int64_t more_blocks);

// Takes over the block's reference. The first block is at displacement 0.
void blocks_add(struct dataloop *list, struct pattern block);

// Takes over a list that is not empty, and gives its normal form.
struct pattern pattern_of_blocks(struct dataloop *list, int64_t displacement);

// Each handles the packed bytes [offset, offset + bytes) of a dataloop whose first byte is at `first`.
void dataloop_pack(const struct dataloop *loop, uintptr_t first, int64_t offset, void *to, int64_t bytes);
void dataloop_unpack(const struct dataloop *loop, uintptr_t first, int64_t offset, const void *from,
                     int64_t bytes);
void dataloop_each_run(const struct dataloop *loop, int64_t first, int64_t offset, int64_t bytes,
                       run_visitor *visit, void *subject);
