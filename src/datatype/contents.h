// What each of MPI's constructors means.
#pragma once

#include "base/arrays.h"
#include "datatype/datatype.h"

// The contents start with the combiner, and these add the arguments in order.
void contents_add(struct contents *contents, int64_t value);
void contents_add_all(struct contents *contents, struct numbers values, int64_t count);
void contents_add_type(struct contents *contents, struct datatype *type);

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
