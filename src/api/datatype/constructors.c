// Each constructor writes its arguments down as the type's contents, which src/datatype checks and follows.
#include "api/calls.h"
#include "api/checks.h"
#include "comm/attribute.h"
#include "datatype/contents.h"
#include "datatype/match.h"

#include <inttypes.h>

static status check_count(int64_t count)
{
    return count < 0 ? fail(MPI_ERR_COUNT, "the count is negative (%" PRId64 ")", count) : OK;
}

static struct numbers integers(const int *array)
{
    return (struct numbers){(void *)array, false};
}

static status make(struct contents *contents, struct datatype **type)
{
    contents_mark_wide(contents);
    return datatype_new(contents, type);
}

status api_type_contiguous(int64_t count, struct datatype *old, struct datatype **type, bool large)
{
    TRY(check_count(count));
    struct contents contents = contents_new(MPI_COMBINER_CONTIGUOUS, large, 1, 1);
    contents_add(&contents, count);
    contents_add_type(&contents, old);
    return make(&contents, type);
}

static status make_vector(int combiner, int64_t count, int64_t length, int64_t stride, struct datatype *old,
                          struct datatype **type, bool large)
{
    TRY(check_count(count));
    struct contents contents = contents_new(combiner, large, 3, 1);
    contents_add_all(&contents, (struct numbers){(int64_t[]){count, length, stride}, true}, 3);
    contents_add_type(&contents, old);
    return make(&contents, type);
}

status api_type_vector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                       struct datatype **type, bool large)
{
    return make_vector(MPI_COMBINER_VECTOR, count, length, stride, old, type, large);
}

status api_type_create_hvector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                               struct datatype **type, bool large)
{
    return make_vector(MPI_COMBINER_HVECTOR, count, length, stride, old, type, large);
}

static status check_blocks(int64_t count, struct numbers lengths, int64_t length_count,
                           struct numbers displacements)
{
    TRY(check_count(count));
    TRY(check_array(lengths.at, length_count, "block lengths"));
    return check_array(displacements.at, count, "displacements");
}

static void add_blocks(struct contents *contents, int64_t count, struct numbers lengths, int64_t length_count,
                       struct numbers displacements)
{
    contents_add(contents, count);
    contents_add_all(contents, lengths, length_count);
    contents_add_all(contents, displacements, count);
}

static status make_indexed(int combiner, int64_t count, struct numbers lengths, struct numbers displacements,
                           struct datatype *old, struct datatype **type, bool large)
{
    bool one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    int64_t length_count = one_length ? 1 : count;
    TRY(check_blocks(count, lengths, length_count, displacements));
    struct contents contents = contents_new(combiner, large, 1 + length_count + count, 1);
    add_blocks(&contents, count, lengths, length_count, displacements);
    contents_add_type(&contents, old);
    return make(&contents, type);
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
    TRY(check_blocks(count, lengths, count, displacements));
    struct contents contents = contents_new(MPI_COMBINER_STRUCT, large, 1 + 2 * count, count);
    add_blocks(&contents, count, lengths, count, displacements);
    for (int64_t i = 0; i < count; i++)
        contents_add_type(&contents, datatypes_get(members, i));
    return make(&contents, type);
}

static status check_sizes(int dimensions, struct numbers sizes)
{
    if (dimensions < 1)
        return fail(MPI_ERR_DIMS, "the number of dimensions is not positive (%d)", dimensions);
    return check_array(sizes.at, dimensions, "sizes");
}

// Adds the number of dimensions and the sizes. The sizes are the first values that a large-count form widens.
static void add_sizes(struct contents *contents, int dimensions, struct numbers sizes)
{
    contents_add(contents, dimensions);
    contents->first_wide = contents->value_count;
    contents_add_all(contents, sizes, dimensions);
}

status api_type_create_subarray(int dimensions, struct numbers sizes, struct numbers lengths,
                                struct numbers starts, int order, struct datatype *old,
                                struct datatype **type, bool large)
{
    TRY(check_array(lengths.at, dimensions, "subsizes"));
    TRY(check_array(starts.at, dimensions, "starts"));
    TRY(check_sizes(dimensions, sizes));
    struct contents contents = contents_new(MPI_COMBINER_SUBARRAY, large, 2 + 3 * (int64_t)dimensions, 1);
    add_sizes(&contents, dimensions, sizes);
    contents_add_all(&contents, lengths, dimensions);
    contents_add_all(&contents, starts, dimensions);
    contents.wide_count = large ? contents.value_count - contents.first_wide : 0;
    contents_add(&contents, order);
    contents_add_type(&contents, old);
    return datatype_new(&contents, type);
}

status api_type_create_darray(int size, int rank, int dimensions, struct numbers sizes,
                              const int *distributions, const int *arguments, const int *processes, int order,
                              struct datatype *old, struct datatype **type, bool large)
{
    TRY(check_array(distributions, dimensions, "distributions"));
    TRY(check_array(arguments, dimensions, "distribution arguments"));
    TRY(check_array(processes, dimensions, "process counts"));
    TRY(check_sizes(dimensions, sizes));
    struct contents contents = contents_new(MPI_COMBINER_DARRAY, large, 4 + 4 * (int64_t)dimensions, 1);
    contents.wide_count = large ? dimensions : 0;
    contents_add_all(&contents, integers((int[]){size, rank}), 2);
    add_sizes(&contents, dimensions, sizes);
    contents_add_all(&contents, integers(distributions), dimensions);
    contents_add_all(&contents, integers(arguments), dimensions);
    contents_add_all(&contents, integers(processes), dimensions);
    contents_add(&contents, order);
    contents_add_type(&contents, old);
    return datatype_new(&contents, type);
}

status api_type_create_resized(struct datatype *old, int64_t lower_bound, int64_t extent,
                               struct datatype **type, bool large)
{
    struct contents contents = contents_new(MPI_COMBINER_RESIZED, large, 2, 1);
    contents_add(&contents, lower_bound);
    contents_add(&contents, extent);
    contents_add_type(&contents, old);
    return make(&contents, type);
}

status api_type_dup(struct datatype *old, struct datatype **type)
{
    struct contents contents = contents_new(MPI_COMBINER_DUP, false, 0, 1);
    struct datatype *copy = NULL;
    contents_add_type(&contents, old);
    TRY(datatype_new(&contents, &copy));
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
