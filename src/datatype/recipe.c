#include "datatype/recipe.h"

#include "base/memory.h"
#include "datatype/builder.h"

#include <inttypes.h>

void recipe_add_all(struct recipe *recipe, struct numbers values, int64_t count)
{
    recipe->values = reallocate(recipe->values, (size_t)(recipe->value_count + count), sizeof(int64_t));
    for (int64_t i = 0; i < count; i++)
        recipe->values[recipe->value_count++] = numbers_get(values, i);
}

void recipe_add(struct recipe *recipe, int64_t value)
{
    recipe_add_all(recipe, (struct numbers){&value, true}, 1);
}

void recipe_add_type(struct recipe *recipe, struct datatype *type)
{
    recipe->types = room_for_one_more(recipe->types, recipe->type_count, sizeof(struct datatype *));
    recipe->types[recipe->type_count++] = type;
    object_retain(&type->object);
}

void recipe_clear(struct recipe *recipe)
{
    for (int64_t i = 0; i < recipe->type_count; i++)
        object_release(&recipe->types[i]->object);
    free(recipe->types);
    free(recipe->values);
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
static status build_blocks(const struct recipe *recipe, int64_t length_count, int64_t unit,
                           struct datatype **type)
{
    const int64_t *lengths = recipe->values + 1, *displacements = lengths + length_count;
    for (int64_t i = 0; i < length_count; i++)
        TRY(check_block_length(lengths[i]));
    struct builder builder = {0};
    for (int64_t i = 0; i < recipe->values[0]; i++) {
        const struct datatype *old = recipe->types[recipe->type_count > 1 ? i : 0];
        builder_add(&builder, (wide_int)displacements[i] * unit, old, lengths[length_count > 1 ? i : 0],
                    old->extent);
    }
    if (recipe->values[0] == 0 && recipe->type_count > 0)
        builder_add(&builder, 0, recipe->types[0], 0, 0);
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

static status build(const struct recipe *recipe, struct datatype **type)
{
    const int64_t *values = recipe->values;
    if (recipe->combiner == MPI_COMBINER_STRUCT)
        return build_blocks(recipe, values[0], 1, type);
    struct datatype *old = recipe->types[0];
    switch (recipe->combiner) {
    case MPI_COMBINER_CONTIGUOUS: return build_contiguous(values[0], old, type);
    case MPI_COMBINER_VECTOR: return build_vector(values, old->extent, old, type);
    case MPI_COMBINER_HVECTOR: return build_vector(values, 1, old, type);
    case MPI_COMBINER_INDEXED: return build_blocks(recipe, values[0], old->extent, type);
    case MPI_COMBINER_HINDEXED: return build_blocks(recipe, values[0], 1, type);
    case MPI_COMBINER_INDEXED_BLOCK: return build_blocks(recipe, 1, old->extent, type);
    case MPI_COMBINER_HINDEXED_BLOCK: return build_blocks(recipe, 1, 1, type);
    case MPI_COMBINER_SUBARRAY: return build_subarray(values, old, type);
    case MPI_COMBINER_DARRAY: return build_darray(values, old, type);
    case MPI_COMBINER_RESIZED: return build_resized(values[0], values[1], old, type);
    default: return build_contiguous(1, old, type);
    }
}

status datatype_new(struct recipe *recipe, struct datatype **type)
{
    int depth = 1;
    for (int64_t i = 0; i < recipe->type_count; i++)
        depth = (int)larger(depth, recipe->types[i]->depth + 1);
    status error = depth > NESTING_MAX ? fail_nesting() : build(recipe, type);
    if (error) {
        recipe_clear(recipe);
        return error;
    }
    (*type)->recipe = *recipe;
    (*type)->depth = depth;
    return OK;
}
