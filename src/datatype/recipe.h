// What each of MPI's constructors means.
#pragma once

#include "base/arrays.h"
#include "datatype/datatype.h"

// A recipe starts with its combiner, and these add the arguments in order.
void recipe_add(struct recipe *recipe, int64_t value);
void recipe_add_all(struct recipe *recipe, struct numbers values, int64_t count);
void recipe_add_type(struct recipe *recipe, struct datatype *type);

void recipe_clear(struct recipe *recipe);

// Checks the recipe, and takes it over even when it fails. The new type has one handle.
status datatype_new(struct recipe *recipe, struct datatype **type);

// For MPI_Type_create_subarray and MPI_Type_create_darray.
status build_subarray(const int64_t *values, struct datatype *old, struct datatype **type);
status build_darray(const int64_t *values, struct datatype *old, struct datatype **type);

COLD status fail_nesting(void);
