// Committing and freeing datatypes, and inquiries about them.
#include "api/calls.h"
#include "api/env/abi.h"
#include "api/strings.h"
#include "comm/attribute.h"
#include "datatype/contents.h"
#include "engine/engine.h"

#include <inttypes.h>

status api_type_commit(struct datatype **type)
{
    (*type)->committed = true;
    return OK;
}

status api_type_free(struct datatype **handle)
{
    struct datatype *type = *handle;
    if (type->contents.combiner == MPI_COMBINER_NAMED)
        return fail(MPI_ERR_TYPE, "%s is predefined, and cannot be freed", datatype_label(type));
    if (datatype_is_predefined(type))
        return fail(MPI_ERR_TYPE, "the datatype of a Fortran kind is predefined, and cannot be freed");
    // MPI_Type_get_contents gives out further handles to the same object.
    if (type->object.handles == 1)
        TRY(attributes_delete_all(&type->object, &type->attributes));
    object_drop_handle(&type->object);
    *handle = NULL;
    return OK;
}

status api_type_size(struct datatype *type, int64_t *size)
{
    *size = type->size;
    return OK;
}

status api_type_get_extent(struct datatype *type, int64_t *lower_bound, int64_t *extent)
{
    *lower_bound = type->lower_bound;
    *extent = type->extent;
    return OK;
}

status api_type_ub(struct datatype *type, int64_t *upper_bound)
{
    *upper_bound = type->lower_bound + type->extent;
    return OK;
}

status api_type_get_true_extent(struct datatype *type, int64_t *lower_bound, int64_t *extent)
{
    *lower_bound = type->true_lower_bound;
    *extent = type->true_extent;
    return OK;
}

status api_type_set_name(struct datatype *type, const char *name)
{
    keep_name(name, type->name);
    return OK;
}

status api_type_get_name(struct datatype *type, char *name, int *length)
{
    *length = give_string(type ? type->name : "MPI_DATATYPE_NULL", name, MPI_MAX_OBJECT_NAME);
    return OK;
}

// How many of each sort of argument MPI_Type_get_contents gives.
struct envelope_counts {
    int64_t integers, addresses, large_counts, types;
};

// The standard refuses a classic call on a type from a large-count constructor. But libraries built for Open
// MPI 5 have only the classic calls, and may be given such a type by mpi4py, which uses the constructors if
// it finds them.
static status contents_as_asked(const struct datatype *type, bool large_call, struct contents *contents)
{
    *contents = type->contents;
    if (large_call || !contents->large)
        return OK;
    contents->large = false;
    contents_mark_wide(contents);
    bool allowed = abi_identity.lenient;
    for (int64_t i = 0; allowed && i < contents->first_wide; i++)
        allowed = contents->values[i] == (int)contents->values[i];
    return allowed ? OK
                   : fail(MPI_ERR_TYPE, "a large-count constructor made the datatype; use %s_c",
                          current_call.name);
}

static struct envelope_counts count_arguments(const struct contents *contents)
{
    if (contents->combiner == MPI_COMBINER_NAMED)
        return (struct envelope_counts){0};
    return (struct envelope_counts){contents->value_count - contents->wide_count,
                                    contents->large ? 0 : contents->wide_count,
                                    contents->large ? contents->wide_count : 0, contents->type_count};
}

status api_type_get_envelope(struct datatype *type, int64_t *integers, int64_t *addresses,
                             int64_t *large_counts, int64_t *types, int *combiner)
{
    struct contents contents;
    TRY(contents_as_asked(type, large_counts != NULL, &contents));
    struct envelope_counts counts = count_arguments(&contents);
    *integers = counts.integers;
    *addresses = counts.addresses;
    if (large_counts)
        *large_counts = counts.large_counts;
    *types = counts.types;
    *combiner = type->contents.combiner;
    return OK;
}

static status check_room(const void *array, int64_t room, int64_t needed, const char *what)
{
    if (needed > 0 && (!array || room < needed))
        return fail(MPI_ERR_ARG, "the datatype has %" PRId64 " %s, and there is room for %" PRId64, needed,
                    what, array ? room : 0);
    return OK;
}

status api_type_get_contents(struct datatype *type, int64_t integer_room, int64_t address_room,
                             int64_t large_count_room, int64_t type_room, int *integers,
                             struct numbers addresses, struct numbers large_counts, struct datatypes types)
{
    if (type->contents.combiner == MPI_COMBINER_NAMED)
        return fail(MPI_ERR_TYPE, "%s is predefined, and has no contents", datatype_label(type));
    struct contents *contents = &(struct contents){0};
    TRY(contents_as_asked(type, large_counts.at != NULL, contents));
    struct envelope_counts counts = count_arguments(contents);
    TRY(check_room(integers, integer_room, counts.integers, "integers"));
    TRY(check_room(addresses.at, address_room, counts.addresses, "addresses"));
    TRY(check_room(large_counts.at, large_count_room, counts.large_counts, "large counts"));
    TRY(check_room(types.at, type_room, counts.types, "datatypes"));
    for (int64_t i = 0; i < counts.integers; i++)
        integers[i] = (int)contents->values[i < contents->first_wide ? i : i + contents->wide_count];
    for (int64_t i = 0; i < contents->wide_count; i++)
        numbers_set(contents->large ? large_counts : addresses, i,
                    contents->values[contents->first_wide + i]);
    for (int64_t i = 0; i < counts.types; i++)
        datatypes_set(types, i, datatype_add_handle(contents->types[i]));
    return OK;
}

status api_get_address(const void *location, int64_t *address)
{
    *address = (intptr_t)location;
    return OK;
}
