// How values are stored in a file: as in memory, as external32, or as the program's own functions decide.
#pragma once

#include "base/callback.h"
#include "datatype/datatype.h"

struct representation {
    char name[MPI_MAX_DATAREP_STRING];
    enum { STORED_NATIVE, STORED_EXTERNAL32, STORED_BY_PROGRAM } storage;
    struct conversion_callback read, write;
    struct extent_callback extent;
    intptr_t extra_state;
    const struct representation *next;
};

// Keeps a copy until the process ends.
status representation_register(const char *name, struct representation representation);
status representation_find(const char *name, const struct representation **representation);

// Gives a reference to a twin of `type` in which each basic value has its size in the file. Displacements
// that were given in elements scale with that, and those in bytes stay.
status representation_stored_type(const struct representation *representation, struct datatype *type,
                                  struct datatype **stored);

// The basic values [first, first + count) of consecutive elements at `base`.
struct values {
    void *base;
    struct datatype *type;
    int64_t first, count;
};

// From memory into `stored`, where they take `stored_bytes` and lie one after the other; or the reverse.
status representation_convert(const struct representation *representation, bool writing,
                              const struct values *values, void *stored, int64_t stored_bytes);
