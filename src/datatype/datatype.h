// Datatypes: which bytes of memory a message is made of.
#pragma once

#include "base/buffer.h"
#include "base/status.h"

// `enum builtin_type`, generated from spec/constants.tsv: TYPE_INT for MPI_INT, and so on to TYPE_COUNT_ALL.
#include "base/predefined.h"

struct datatype {
    struct object object;
    int64_t size;
    int64_t lower_bound, extent, true_lower_bound, true_extent;
    // Any number of elements is one run of bytes that starts at the true lower bound.
    bool contiguous;
    bool committed;
    struct layout layout;
    // The predefined type that all the data has (MPI_2INT counts as one), or NULL if they differ.
    struct datatype *element;
    struct attribute *attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

// Valid from load time: programs ask about predefined types before MPI_Init.
INTERNAL struct datatype builtin_types[TYPE_COUNT_ALL];

// `base` may be MPI_BOTTOM.
static inline struct buffer buffer_of(const void *base, int64_t count, const struct datatype *type)
{
    if (likely(type->contiguous))
        return (struct buffer){(char *)((uintptr_t)base + (uintptr_t)type->true_lower_bound),
                               count * type->size, NULL};
    return (struct buffer){(char *)base, count * type->size, &type->layout};
}

// Calls `visit` for each run of bytes among the packed bytes [offset, offset + bytes) of consecutive
// elements, in order, until it returns false. `displacement` is from the buffer's address.
typedef bool run_visitor(void *subject, int64_t displacement, int64_t bytes);
void datatype_each_run(const struct datatype *type, int64_t offset, int64_t bytes, run_visitor *visit,
                       void *subject);

// The same layout as bytes that another process can rebuild it from; the caller frees them.
void *datatype_serialize(const struct datatype *type, size_t *bytes);
status datatype_deserialize(const void *data, size_t bytes, struct datatype **type);
