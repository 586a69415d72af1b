// How compilers pass an assumed-rank argument, such as a buffer of mpi_f08. The two layouts are told apart at
// run time, so one library serves the programs of both compilers.
//
//            0      8               16                    24                    32     40
//   gfortran | base | offset        | element bytes       | version, rank, type | span | dimensions ...
//   flang    | base | element bytes | version, rank, type | dimensions ...
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

enum { DIMENSIONS_MAX = 15 };

// Only `rank` dimensions are there.
struct descriptor {
    char *base;
    union {
        struct { // of release 8 and later
            size_t offset;
            int64_t element_bytes;
            int version;
            int8_t rank, type;
            int16_t attribute;
            int64_t span; // the unit of the strides, in bytes
            struct {
                int64_t stride, first, last;
            } dimensions[DIMENSIONS_MAX];
        } gfortran;
        struct {
            int64_t element_bytes;
            int version;
            int8_t rank, type;
            int16_t attribute;
            struct {
                int64_t first, count, stride_bytes;
            } dimensions[DIMENSIONS_MAX];
        } flang;
    };
};

// flang has no type 0. In gfortran's layout that byte is not 0 only if an element has a terabyte or more.
static inline bool is_from_flang(const struct descriptor *array)
{
    return unlikely(array->flang.type);
}

static inline int descriptor_rank(const struct descriptor *array)
{
    return is_from_flang(array) ? array->flang.rank : array->gfortran.rank;
}

static inline int64_t descriptor_element_bytes(const struct descriptor *array)
{
    return is_from_flang(array) ? array->flang.element_bytes : array->gfortran.element_bytes;
}

static inline bool descriptor_is_character(const struct descriptor *array)
{
    enum { GFORTRAN_CHARACTER = 6, FLANG_CHARACTER = 40 };
    return is_from_flang(array) ? array->flang.type == FLANG_CHARACTER
                                : array->gfortran.type == GFORTRAN_CHARACTER;
}

struct dimension {
    int64_t count, stride_bytes;
};

// The last dimension of an assumed-size array has the count 0.
static inline struct dimension descriptor_dimension(const struct descriptor *array, int i)
{
    if (is_from_flang(array))
        return (struct dimension){larger(array->flang.dimensions[i].count, 0),
                                  array->flang.dimensions[i].stride_bytes};
    int64_t count = array->gfortran.dimensions[i].last - array->gfortran.dimensions[i].first + 1;
    return (struct dimension){larger(count, 0), array->gfortran.dimensions[i].stride * array->gfortran.span};
}
