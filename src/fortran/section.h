// Array sections, such as a(1:n:2), as buffers of mpi_f08. A section stands for its elements in order, as if
// they were contiguous. Where they are not, the call gets a datatype that skips the gaps, or failing that a
// contiguous copy, which lives as long as the call's request.
#pragma once

#include "engine/request.h"
#include "fortran/descriptor.h"

struct datatype;

struct section {
    const struct descriptor *array;
    bool written;
    bool has_request; // if so, a copy is avoided: a flush may complete the data before the request
    char *copy;
    struct datatype *type;
};

bool section_has_gaps(const struct descriptor *array);

// For memory that a call keeps as a whole, such as a window's.
status section_check_whole(const struct descriptor *array);

// Gives the address to use, which is that of a copy if there are gaps.
void *section_stage(struct section *section);

// Replaces the count and type if there are gaps. Only if `may_stage` does it make a copy instead.
status section_describe(struct section *section, bool may_stage, int64_t *count, struct datatype **type);

static inline void *section_address(const struct section *section)
{
    return section->copy ? section->copy : section->array->base;
}

// After the call. `request` is NULL if the call gives none, or failed.
void section_release(struct section *section, struct request *request);

static inline void section_end(struct section *section, struct request *request)
{
    if (unlikely(section->copy || section->type))
        section_release(section, request);
}
