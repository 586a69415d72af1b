// What the core is told about the library that it was linked into.
#pragma once

#include "comm/errhandler.h"

struct abi_identity {
    int major, minor; // both -1, unless that library has the standard ABI
    bool lenient;     // its programs may decode a large-count constructor's datatype with the classic calls
    bool has_optional_types; // every header of that ABI names all of Fortran's optional datatypes
    bool following;          // see unset_handlers_follow
    size_t info_key_bytes;   // its MPI_MAX_INFO_KEY
};
INTERNAL const struct abi_identity abi_identity;
