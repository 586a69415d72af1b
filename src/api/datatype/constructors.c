// Each constructor writes its arguments down as a recipe, which src/datatype checks and follows.
#include "api/calls.h"
#include "api/checks.h"
#include "comm/attribute.h"
#include "datatype/match.h"
#include "datatype/recipe.h"

#include <inttypes.h>

static status check_count(int64_t count)
{
    return count < 0 ? fail(MPI_ERR_COUNT, "the count is negative (%" PRId64 ")", count) : OK;
}

static struct numbers integers(const int *array)
{
    return (struct numbers){(void *)array, false};
}

// For the recipes in which a large-count form widens every value, and the classic form has its addresses
// last.
static status make(struct recipe *recipe, int64_t address_count, struct datatype **type)
{
    recipe->wide_count = recipe->large ? recipe->value_count : address_count;
    recipe->first_wide = recipe->value_count - recipe->wide_count;
    return datatype_new(recipe, type);
}

status api_type_contiguous(int64_t count, struct datatype *old, struct datatype **type, bool large)
{
    TRY(check_count(count));
    struct recipe recipe = {.combiner = MPI_COMBINER_CONTIGUOUS, .large = large};
    recipe_add(&recipe, count);
    recipe_add_type(&recipe, old);
    return make(&recipe, 0, type);
}

static status make_vector(struct recipe recipe, int64_t count, int64_t length, int64_t stride,
                          struct datatype *old, struct datatype **type)
{
    TRY(check_count(count));
    recipe_add_all(&recipe, (struct numbers){(int64_t[]){count, length, stride}, true}, 3);
    recipe_add_type(&recipe, old);
    return make(&recipe, recipe.combiner == MPI_COMBINER_HVECTOR, type);
}

status api_type_vector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                       struct datatype **type, bool large)
{
    return make_vector((struct recipe){.combiner = MPI_COMBINER_VECTOR, .large = large}, count, length,
                       stride, old, type);
}

status api_type_create_hvector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                               struct datatype **type, bool large)
{
    return make_vector((struct recipe){.combiner = MPI_COMBINER_HVECTOR, .large = large}, count, length,
                       stride, old, type);
}

static status add_blocks(struct recipe *recipe, int64_t count, struct numbers lengths, int64_t length_count,
                         struct numbers displacements)
{
    TRY(check_count(count));
    TRY(check_array(lengths.at, length_count, "block lengths"));
    TRY(check_array(displacements.at, count, "displacements"));
    recipe_add(recipe, count);
    recipe_add_all(recipe, lengths, length_count);
    recipe_add_all(recipe, displacements, count);
    return OK;
}

static status make_indexed(int combiner, int64_t count, struct numbers lengths, struct numbers displacements,
                           struct datatype *old, struct datatype **type, bool large)
{
    bool one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_bytes = combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    struct recipe recipe = {.combiner = combiner, .large = large};
    TRY(add_blocks(&recipe, count, lengths, one_length ? 1 : count, displacements));
    recipe_add_type(&recipe, old);
    return make(&recipe, in_bytes ? count : 0, type);
}

status api_type_indexed(int64_t count, struct numbers lengths, struct numbers displacements,
                        struct datatype *old, struct datatype **type, bool large)
{
    return make_indexed(MPI_COMBINER_INDEXED, count, lengths, displacements, old, type, large);
}

status api_type_create_hindexed(int64_t count, struct numbers lengths, struct numbers displacements,
                                struct datatype *old, struct datatype **type, bool large)
{
    return make_indexed(MPI_COMBINER_HINDEXED, count, lengths, displacements, old, type, large);
}

status api_type_create_indexed_block(int64_t count, int64_t length, struct numbers displacements,
                                     struct datatype *old, struct datatype **type, bool large)
{
    struct numbers lengths = {&length, true};
    return make_indexed(MPI_COMBINER_INDEXED_BLOCK, count, lengths, displacements, old, type, large);
}

status api_type_create_hindexed_block(int64_t count, int64_t length, struct numbers displacements,
                                      struct datatype *old, struct datatype **type, bool large)
{
    struct numbers lengths = {&length, true};
    return make_indexed(MPI_COMBINER_HINDEXED_BLOCK, count, lengths, displacements, old, type, large);
}

status api_type_create_struct(int64_t count, struct numbers lengths, struct numbers displacements,
                              struct datatypes members, struct datatype **type, bool large)
{
    TRY(check_array(members.at, count, "datatypes"));
    for (int64_t i = 0; i < count; i++)
        if (!datatypes_get(members, i))
            return fail(MPI_ERR_TYPE, "the datatype at index %" PRId64 " is null, freed or invalid", i);
    struct recipe recipe = {.combiner = MPI_COMBINER_STRUCT, .large = large};
    TRY(add_blocks(&recipe, count, lengths, count, displacements));
    for (int64_t i = 0; i < count; i++)
        recipe_add_type(&recipe, datatypes_get(members, i));
    return make(&recipe, count, type);
}

// Starts the recipe's part about an array. The sizes are the first values that a large-count form widens.
static status add_sizes(struct recipe *recipe, int dimensions, struct numbers sizes)
{
    if (dimensions < 1)
        return fail(MPI_ERR_DIMS, "the number of dimensions is not positive (%d)", dimensions);
    TRY(check_array(sizes.at, dimensions, "sizes"));
    recipe_add(recipe, dimensions);
    recipe->first_wide = recipe->value_count;
    recipe_add_all(recipe, sizes, dimensions);
    return OK;
}

status api_type_create_subarray(int dimensions, struct numbers sizes, struct numbers lengths,
                                struct numbers starts, int order, struct datatype *old,
                                struct datatype **type, bool large)
{
    TRY(check_array(lengths.at, dimensions, "subsizes"));
    TRY(check_array(starts.at, dimensions, "starts"));
    struct recipe recipe = {.combiner = MPI_COMBINER_SUBARRAY, .large = large};
    TRY(add_sizes(&recipe, dimensions, sizes));
    recipe_add_all(&recipe, lengths, dimensions);
    recipe_add_all(&recipe, starts, dimensions);
    recipe.wide_count = large ? recipe.value_count - recipe.first_wide : 0;
    recipe_add(&recipe, order);
    recipe_add_type(&recipe, old);
    return datatype_new(&recipe, type);
}

status api_type_create_darray(int size, int rank, int dimensions, struct numbers sizes,
                              const int *distributions, const int *arguments, const int *processes, int order,
                              struct datatype *old, struct datatype **type, bool large)
{
    TRY(check_array(distributions, dimensions, "distributions"));
    TRY(check_array(arguments, dimensions, "distribution arguments"));
    TRY(check_array(processes, dimensions, "process counts"));
    struct recipe recipe = {
        .combiner = MPI_COMBINER_DARRAY, .large = large, .wide_count = large ? dimensions : 0};
    recipe_add_all(&recipe, integers((int[]){size, rank}), 2);
    status error = add_sizes(&recipe, dimensions, sizes);
    if (error) {
        recipe_clear(&recipe);
        return error;
    }
    recipe_add_all(&recipe, integers(distributions), dimensions);
    recipe_add_all(&recipe, integers(arguments), dimensions);
    recipe_add_all(&recipe, integers(processes), dimensions);
    recipe_add(&recipe, order);
    recipe_add_type(&recipe, old);
    return datatype_new(&recipe, type);
}

status api_type_create_resized(struct datatype *old, int64_t lower_bound, int64_t extent,
                               struct datatype **type, bool large)
{
    struct recipe recipe = {.combiner = MPI_COMBINER_RESIZED, .large = large};
    recipe_add(&recipe, lower_bound);
    recipe_add(&recipe, extent);
    recipe_add_type(&recipe, old);
    return make(&recipe, 2, type);
}

status api_type_dup(struct datatype *old, struct datatype **type)
{
    struct recipe recipe = {.combiner = MPI_COMBINER_DUP};
    struct datatype *copy = NULL;
    recipe_add_type(&recipe, old);
    TRY(datatype_new(&recipe, &copy));
    copy->committed = old->committed;
    status error = attributes_copy(&old->object, &old->attributes, &copy->attributes);
    if (error) {
        attributes_delete_all(&copy->object, &copy->attributes);
        object_drop_handle(&copy->object);
        copy = NULL;
    }
    *type = copy;
    return error;
}

status api_type_create_f90_integer(int range, struct datatype **type)
{
    return datatype_match_kind(MPI_COMBINER_F90_INTEGER, MPI_UNDEFINED, range, type);
}

status api_type_create_f90_real(int precision, int range, struct datatype **type)
{
    return datatype_match_kind(MPI_COMBINER_F90_REAL, precision, range, type);
}

status api_type_create_f90_complex(int precision, int range, struct datatype **type)
{
    return datatype_match_kind(MPI_COMBINER_F90_COMPLEX, precision, range, type);
}

status api_type_match_size(int type_class, int size, struct datatype **type)
{
    return datatype_match_size(type_class, size, type);
}

status api_type_get_value_index(struct datatype *value, struct datatype *index, struct datatype **pair)
{
    *pair = datatype_match_pair(value, index);
    return OK;
}
