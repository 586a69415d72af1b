// The one way to make a derived datatype: from groups of evenly spaced copies of other types.
#pragma once

#include "datatype/datatype.h"

// Packing recurses, with about 150 bytes of stack for each level.
enum { NESTING_MAX = 4096 };

// Holds a product of two 64-bit numbers, so that overflow is checked once, on the result.
typedef __int128 wide_int;

// Starts zeroed, and is not copied. After a failure it ignores what is added, and builder_finish reports it.
struct builder {
    status error;
    struct pattern first;  // of no bytes until there is a block
    struct dataloop *list; // all blocks once there are several, with displacements relative to `first`

    // Of all that has been added, as in `struct datatype`.
    int64_t size, external_size, basic_count;
    int64_t lower_bound, upper_bound, true_lower_bound, true_upper_bound;
    struct datatype *element, *basic;
    int alignment;
    bool bounded, lower_marked, upper_marked, nonmonotonic, overflows;
};

void builder_add(struct builder *builder, wide_int displacement, const struct datatype *type, int64_t count,
                 wide_int stride);

// Block i has `lengths[i * length_step]` consecutive elements, at `displacements[i] * unit`.
struct indexed_blocks {
    int64_t count, unit, length_step;
    const int64_t *lengths, *displacements;
};

// For an empty builder.
void builder_add_blocks(struct builder *builder, const struct indexed_blocks *blocks,
                        const struct datatype *type);

// Replaces all that was added with evenly spaced copies of it.
void builder_repeat(struct builder *builder, wide_int displacement, int64_t count, wide_int stride);

// Adds untyped bytes, for a datatype of which only the layout is used.
void builder_add_runs(struct builder *builder, int64_t displacement, int64_t bytes, int64_t count,
                      int64_t stride);

// Replaces the bounds of what was added.
void builder_resize(struct builder *builder, int64_t lower_bound, wide_int extent);

// The new type has one handle, and empty contents.
status builder_finish(struct builder *builder, struct datatype **type);

// The members of `struct layout`, for types with gaps.
void datatype_pack(const struct layout *layout, const char *base, int64_t offset, void *to, int64_t bytes);
void datatype_unpack(const struct layout *layout, char *base, int64_t offset, const void *from,
                     int64_t bytes);
void datatype_each_device_run(const struct layout *layout, const char *base, int64_t offset, int64_t bytes,
                              run_visitor *visit, void *subject);

#define HOST_LAYOUT(type)                                                                                    \
    {                                                                                                        \
        &(type)->object, datatype_pack, datatype_unpack, NULL, NULL                                          \
    }
#define DEVICE_LAYOUT(type)                                                                                  \
    {                                                                                                        \
        &(type)->object, device_pack, device_unpack, datatype_each_device_run, device_buffer_copy            \
    }
