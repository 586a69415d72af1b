#include "datatype/match.h"

#include "base/map.h"
#include "datatype/builder.h"
#include "datatype/contents.h"

#include <float.h>
#include <inttypes.h>

status datatype_match_size(int type_class, int64_t size, struct datatype **type)
{
    static const struct {
        int type_class;
        enum builtin_type first, last;
    } classes[] = {{MPI_TYPECLASS_INTEGER, TYPE_INTEGER1, TYPE_INTEGER16},
                   {MPI_TYPECLASS_REAL, TYPE_REAL2, TYPE_REAL16},
                   {MPI_TYPECLASS_COMPLEX, TYPE_COMPLEX4, TYPE_COMPLEX32}};
    for (size_t i = 0; i < LENGTH(classes); i++) {
        if (classes[i].type_class != type_class)
            continue;
        for (enum builtin_type id = classes[i].first; id <= classes[i].last; id++) {
            if (builtin_types[id].size == size) {
                *type = &builtin_types[id];
                return OK;
            }
        }
        return fail(MPI_ERR_ARG, "the type class has no datatype of %" PRId64 " bytes", size);
    }
    return fail(MPI_ERR_ARG, "the type class is not one of the MPI_TYPECLASS constants");
}

// In the order in which selected_int_kind and selected_real_kind try them.
static const struct fortran_kind {
    int combiner, precision, range;
    enum builtin_type type;
} kinds[] = {
    {MPI_COMBINER_F90_INTEGER, 0, 2, TYPE_INTEGER1},
    {MPI_COMBINER_F90_INTEGER, 0, 4, TYPE_INTEGER2},
    {MPI_COMBINER_F90_INTEGER, 0, 9, TYPE_INTEGER4},
    {MPI_COMBINER_F90_INTEGER, 0, 18, TYPE_INTEGER8},
    {MPI_COMBINER_F90_INTEGER, 0, 38, TYPE_INTEGER16},
    {MPI_COMBINER_F90_REAL, 6, 37, TYPE_REAL4},
    {MPI_COMBINER_F90_REAL, 15, 307, TYPE_REAL8},
    {MPI_COMBINER_F90_REAL, LDBL_DIG, 4931, TYPE_LONG_DOUBLE},
    {MPI_COMBINER_F90_REAL, 33, 4931, TYPE_REAL16},
    {MPI_COMBINER_F90_COMPLEX, 6, 37, TYPE_COMPLEX8},
    {MPI_COMBINER_F90_COMPLEX, 15, 307, TYPE_COMPLEX16},
    {MPI_COMBINER_F90_COMPLEX, LDBL_DIG, 4931, TYPE_C_LONG_DOUBLE_COMPLEX},
    {MPI_COMBINER_F90_COMPLEX, 33, 4931, TYPE_COMPLEX32},
};

static status make_kind(const struct fortran_kind *kind, int precision, int range, struct datatype **type)
{
    struct builder builder = {0};
    builder_add(&builder, 0, &builtin_types[kind->type], 1, 0);
    TRY(builder_finish(&builder, type));
    struct contents *contents = &(*type)->contents;
    *contents = contents_new(kind->combiner, false, 2, 0);
    if (kind->combiner != MPI_COMBINER_F90_INTEGER)
        contents_add(contents, precision);
    contents_add(contents, range);
    (*type)->committed = true;
    return OK;
}

status datatype_match_kind(int combiner, int precision, int range, struct datatype **type)
{
    static struct map made[LENGTH(kinds)];
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "neither a precision nor a range is given");
    size_t i = 0;
    while (i < LENGTH(kinds) &&
           (kinds[i].combiner != combiner || kinds[i].precision < precision || kinds[i].range < range))
        i++;
    if (i == LENGTH(kinds))
        return fail(MPI_ERR_ARG, "no Fortran kind has a precision of %d digits and a range of %d",
                    (int)larger(precision, 0), (int)larger(range, 0));
    uint64_t key = (uint64_t)(uint32_t)precision << 32 | (uint32_t)range;
    *type = map_get(&made[i], key);
    if (!*type) {
        TRY(make_kind(&kinds[i], precision, range, type));
        map_put(&made[i], key, *type);
    }
    return OK;
}

struct datatype *datatype_match_pair(const struct datatype *value, const struct datatype *index)
{
    for (struct datatype *pair = builtin_types; pair < builtin_types + TYPE_COUNT_ALL; pair++)
        if (pair->arithmetic == ARITHMETIC_PAIR && pair->contents.types[0] == value &&
            pair->contents.types[1] == index && value->arithmetic != ARITHMETIC_COMPLEX)
            return pair;
    return NULL;
}
