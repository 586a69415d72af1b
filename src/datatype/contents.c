#include "datatype/contents.h"

#include "base/memory.h"
#include "datatype/builder.h"

#include <inttypes.h>

void contents_add_all(struct contents *contents, struct numbers values, int64_t count)
{
    contents->values = reallocate(contents->values, (size_t)(contents->value_count + count), sizeof(int64_t));
    for (int64_t i = 0; i < count; i++)
        contents->values[contents->value_count++] = numbers_get(values, i);
}

void contents_add(struct contents *contents, int64_t value)
{
    contents_add_all(contents, (struct numbers){&value, true}, 1);
}

void contents_add_type(struct contents *contents, struct datatype *type)
{
    contents->types = room_for_one_more(contents->types, contents->type_count, sizeof(struct datatype *));
    contents->types[contents->type_count++] = type;
    object_retain(&type->object);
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
    free(contents->types);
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
    struct datatype *block = NULL;
    TRY(check_block_length(values[1]));
    TRY(build_contiguous(values[1], old, &block));
    struct builder builder = {0};
    builder_add(&builder, 0, block, values[0], (wide_int)values[2] * unit);
    object_drop_handle(&block->object);
    return builder_finish(&builder, type);
}

// The four indexed constructors and the struct. There is one length or one for each block; likewise types.
static status build_blocks(const struct contents *contents, int64_t length_count, int64_t unit,
                           struct datatype **type)
{
    const int64_t *lengths = contents->values + 1, *displacements = lengths + length_count;
    for (int64_t i = 0; i < length_count; i++)
        TRY(check_block_length(lengths[i]));
    struct builder builder = {0};
    for (int64_t i = 0; i < contents->values[0]; i++) {
        const struct datatype *old = contents->types[contents->type_count > 1 ? i : 0];
        builder_add(&builder, (wide_int)displacements[i] * unit, old, lengths[length_count > 1 ? i : 0],
                    old->extent);
    }
    if (contents->values[0] == 0 && contents->type_count > 0)
        builder_add(&builder, 0, contents->types[0], 0, 0);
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
        return build_blocks(contents, values[0], 1, type);
    struct datatype *old = contents->types[0];
    switch (contents->combiner) {
    case MPI_COMBINER_CONTIGUOUS: return build_contiguous(values[0], old, type);
    case MPI_COMBINER_VECTOR: return build_vector(values, old->extent, old, type);
    case MPI_COMBINER_HVECTOR: return build_vector(values, 1, old, type);
    case MPI_COMBINER_INDEXED: return build_blocks(contents, values[0], old->extent, type);
    case MPI_COMBINER_HINDEXED: return build_blocks(contents, values[0], 1, type);
    case MPI_COMBINER_INDEXED_BLOCK: return build_blocks(contents, 1, old->extent, type);
    case MPI_COMBINER_HINDEXED_BLOCK: return build_blocks(contents, 1, 1, type);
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
