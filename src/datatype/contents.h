// What each of MPI's constructors means.
#pragma once

#include "base/arrays.h"
#include "datatype/datatype.h"

// Gives contents with room for this many arguments, which the contents_add functions append in order.
struct contents contents_new(int combiner, bool large, int64_t value_room, int64_t type_room);

static inline void contents_add(struct contents *contents, int64_t value)
{
    contents->values[contents->value_count++] = value;
}

static inline void contents_add_all(struct contents *contents, struct numbers values, int64_t count)
{
    int64_t *added = contents->values + contents->value_count;
    contents->value_count += count;
    if (values.wide) {
        for (int64_t i = 0; i < count; i++)
            added[i] = numbers_get(values, i);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        added[i] = numbers_get(values, i);
}

static inline void contents_add_type(struct contents *contents, struct datatype *type)
{
    contents->types[contents->type_count++] = type;
    object_retain(&type->object);
}

// Marks the addresses at the end of the values as wide, or all values if `large`. The large-count forms of
// the two array constructors mark theirs themselves.
void contents_mark_wide(struct contents *contents);

void contents_clear(struct contents *contents);

// Checks the contents, and takes them over even when it fails. The new type has one handle.
status datatype_new(struct contents *contents, struct datatype **type);

// For MPI_Type_create_subarray and MPI_Type_create_darray.
status build_subarray(const int64_t *values, struct datatype *old, struct datatype **type);
status build_darray(const int64_t *values, struct datatype *old, struct datatype **type);

COLD status fail_nesting(void);
