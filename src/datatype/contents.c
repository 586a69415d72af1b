#include "datatype/contents.h"

#include "base/memory.h"
#include "datatype/builder.h"

#include <inttypes.h>

struct contents contents_new(int combiner, bool large, int64_t value_room, int64_t type_room)
{
    int64_t *values =
        allocate((size_t)value_room * sizeof *values + (size_t)type_room * sizeof(struct datatype *));
    return (struct contents){
        .combiner = combiner, .large = large, .values = values, .types = (void *)(values + value_room)};
}

void contents_mark_wide(struct contents *contents)
{
    switch (contents->combiner) {
    case MPI_COMBINER_HVECTOR: contents->wide_count = 1; break;
    case MPI_COMBINER_RESIZED: contents->wide_count = 2; break;
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT: contents->wide_count = contents->values[0]; break;
    default: contents->wide_count = 0;
    }
    if (contents->large)
        contents->wide_count = contents->value_count;
    contents->first_wide = contents->value_count - contents->wide_count;
}

void contents_clear(struct contents *contents)
{
    for (int64_t i = 0; i < contents->type_count; i++)
        object_release(&contents->types[i]->object);
    free(contents->values);
}

status fail_nesting(void)
{
    return fail(MPI_ERR_TYPE, "the datatype is nested more than %d levels deep, which is the limit",
                NESTING_MAX);
}

static status check_block_length(int64_t length)
{
    return length < 0 ? fail(MPI_ERR_ARG, "the block length is negative (%" PRId64 ")", length) : OK;
}

static status build_contiguous(int64_t count, const struct datatype *old, struct datatype **type)
{
    struct builder builder = {0};
    builder_add(&builder, 0, old, count, old->extent);
    return builder_finish(&builder, type);
}

static status build_vector(const int64_t *values, int64_t unit, const struct datatype *old,
                           struct datatype **type)
{
    TRY(check_block_length(values[1]));
    struct builder builder = {0};
    builder_add(&builder, 0, old, values[1], old->extent);
    builder_repeat(&builder, 0, values[0], (wide_int)values[2] * unit);
    return builder_finish(&builder, type);
}

static status check_block_lengths(const int64_t *lengths, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        TRY(check_block_length(lengths[i]));
    return OK;
}

// There is one length, or one for each block.
static status build_indexed(const int64_t *values, int64_t length_count, int64_t unit,
                            const struct datatype *old, struct datatype **type)
{
    struct indexed_blocks blocks = {values[0], unit, length_count > 1, values + 1, values + 1 + length_count};
    TRY(check_block_lengths(blocks.lengths, length_count));
    struct builder builder = {0};
    builder_add_blocks(&builder, &blocks, old);
    return builder_finish(&builder, type);
}

static status build_struct(const int64_t *values, struct datatype *const *members, struct datatype **type)
{
    const int64_t count = values[0], *lengths = values + 1, *displacements = lengths + count;
    TRY(check_block_lengths(lengths, count));
    struct builder builder = {0};
    for (int64_t i = 0; i < count; i++)
        builder_add(&builder, displacements[i], members[i], lengths[i], members[i]->extent);
    return builder_finish(&builder, type);
}

static status build_resized(int64_t lower_bound, int64_t extent, const struct datatype *old,
                            struct datatype **type)
{
    struct builder builder = {0};
    builder_add(&builder, 0, old, 1, 0);
    builder_resize(&builder, lower_bound, extent);
    return builder_finish(&builder, type);
}

static status build(const struct contents *contents, struct datatype **type)
{
    const int64_t *values = contents->values;
    if (contents->combiner == MPI_COMBINER_STRUCT)
        return build_struct(values, contents->types, type);
    struct datatype *old = contents->types[0];
    switch (contents->combiner) {
    case MPI_COMBINER_CONTIGUOUS: return build_contiguous(values[0], old, type);
    case MPI_COMBINER_VECTOR: return build_vector(values, old->extent, old, type);
    case MPI_COMBINER_HVECTOR: return build_vector(values, 1, old, type);
    case MPI_COMBINER_INDEXED: return build_indexed(values, values[0], old->extent, old, type);
    case MPI_COMBINER_HINDEXED: return build_indexed(values, values[0], 1, old, type);
    case MPI_COMBINER_INDEXED_BLOCK: return build_indexed(values, 1, old->extent, old, type);
    case MPI_COMBINER_HINDEXED_BLOCK: return build_indexed(values, 1, 1, old, type);
    case MPI_COMBINER_SUBARRAY: return build_subarray(values, old, type);
    case MPI_COMBINER_DARRAY: return build_darray(values, old, type);
    case MPI_COMBINER_RESIZED: return build_resized(values[0], values[1], old, type);
    default: return build_contiguous(1, old, type);
    }
}

status datatype_new(struct contents *contents, struct datatype **type)
{
    int depth = 1;
    for (int64_t i = 0; i < contents->type_count; i++)
        depth = (int)larger(depth, contents->types[i]->depth + 1);
    status error = depth > NESTING_MAX ? fail_nesting() : build(contents, type);
    if (error) {
        contents_clear(contents);
        return error;
    }
    (*type)->contents = *contents;
    (*type)->depth = depth;
    return OK;
}
