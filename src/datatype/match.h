// Finds predefined datatypes by their properties.
#pragma once

#include "datatype/datatype.h"

status datatype_match_size(int type_class, int64_t size, struct datatype **type);

// The type of a Fortran kind, for one of the MPI_COMBINER_F90 combiners. The same arguments give the same
// type, which lasts until the process ends. Either number may be MPI_UNDEFINED.
status datatype_match_kind(int combiner, int precision, int range, struct datatype **type);

// NULL if no pair type has these members.
struct datatype *datatype_match_pair(const struct datatype *value, const struct datatype *index);
