// Datatypes: which bytes of memory a message is made of.
#pragma once

#include "base/buffer.h"
#include "base/status.h"
#include "datatype/dataloop.h"
#include "device/stager.h"

// `enum builtin_type`, generated from spec/constants.tsv: TYPE_INT for MPI_INT, and so on to TYPE_COUNT_ALL.
#include "base/predefined.h"

// What a predefined type's bits mean. With its size, this decides how to reduce it and how to convert it.
enum arithmetic {
    ARITHMETIC_NONE,
    ARITHMETIC_BYTE,
    ARITHMETIC_SIGNED,
    ARITHMETIC_UNSIGNED,
    ARITHMETIC_LOGICAL,
    ARITHMETIC_REAL, // IEEE 754
    ARITHMETIC_COMPLEX,
    ARITHMETIC_LONG_DOUBLE,
    ARITHMETIC_LONG_DOUBLE_COMPLEX,
    ARITHMETIC_BFLOAT,
    ARITHMETIC_PAIR
};

// The constructor's arguments, in the order of the classic MPI_Type_get_contents.
struct contents {
    int combiner;
    bool large; // from a large-count constructor
    int64_t value_count, type_count;
    // These values are addresses, or large counts if `large`. The others are integers.
    int64_t first_wide, wide_count;
    int64_t *values;
    struct datatype **types;
};

// Stands for MPI_DISTRIBUTE_DFLT_DARG, whose value in the standard ABI is a valid block size in the others.
enum { DEFAULT_BLOCK = -1 };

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

    // The rest is for src/datatype, src/op and src/io.
    struct pattern pattern; // of one element
    struct dataloop tiling; // of consecutive elements
    struct contents contents;
    struct layout device_layout;
    struct datatype *basic; // as `element`, but a pair counts as two
    int64_t basic_count, external_size;
    enum arithmetic arithmetic;
    int alignment, depth;
    bool nonmonotonic;               // somewhere in an element, a byte lies at or before the one ahead of it
    bool lower_marked, upper_marked; // the bound was set explicitly, and data beyond it does not move it
};

// Valid from load time: programs ask about predefined types before MPI_Init.
INTERNAL struct datatype builtin_types[TYPE_COUNT_ALL];

// For memory that is known to be the host's. `base` may be MPI_BOTTOM.
static inline struct buffer buffer_of(const void *base, int64_t count, const struct datatype *type)
{
    if (likely(type->contiguous))
        return (struct buffer){(char *)((uintptr_t)base + (uintptr_t)type->true_lower_bound),
                               count * type->size, NULL};
    return (struct buffer){(char *)base, count * type->size, &type->layout};
}

static inline bool elements_are_on_device(const void *base, const struct datatype *type)
{
    return is_device_memory((const void *)((uintptr_t)base + (uintptr_t)type->true_lower_bound));
}

// For the program's memory, which may be a device's. Its lowest byte decides for all.
static ALWAYS_INLINE struct buffer buffer_locate(const void *base, int64_t count, const struct datatype *type)
{
    if (likely(!elements_are_on_device(base, type)))
        return buffer_of(base, count, type);
    struct buffer buffer = buffer_of(base, count, type);
    buffer.layout = buffer.layout ? &type->device_layout : &device_run_layout;
    return buffer;
}

static inline struct buffer buffer_locate_bytes(const void *base, int64_t bytes)
{
    return buffer_locate(base, bytes, &builtin_types[TYPE_BYTE]);
}

// Calls `visit` for each run of bytes among the packed bytes [offset, offset + bytes) of consecutive
// elements, in order, until it returns false. `displacement` is from the buffer's address.
void datatype_each_run(const struct datatype *type, int64_t offset, int64_t bytes, run_visitor *visit,
                       void *subject);

// The same layout as bytes that another process can rebuild it from; the caller frees them. The rebuilt type
// is committed, has the same `element` but no contents, and is freed with object_drop_handle.
void *datatype_serialize(const struct datatype *type, size_t *bytes);
status datatype_deserialize(const void *data, size_t bytes, struct datatype **type);

// For messages: its name, or "a derived datatype".
const char *datatype_label(const struct datatype *type);

// Named types, and the unnamed ones of MPI_Type_create_f90_*.
static inline bool datatype_is_predefined(const struct datatype *type)
{
    return type->contents.combiner == MPI_COMBINER_NAMED ||
           type->contents.combiner == MPI_COMBINER_F90_INTEGER ||
           type->contents.combiner == MPI_COMBINER_F90_REAL ||
           type->contents.combiner == MPI_COMBINER_F90_COMPLEX;
}

// For giving the program a type that it must free, unless it is predefined.
static inline struct datatype *datatype_add_handle(struct datatype *type)
{
    return datatype_is_predefined(type) ? type : object_add_handle(&type->object);
}
