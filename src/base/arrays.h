// Views of the program's arrays, read in place. A collective's arrays may be rubbish on ranks that ignore
// them, so no binding converts them ahead of use.
#pragma once

#include "base/compiler.h"

struct datatype;

// Counts or displacements: `int` in the classic calls, 64 bits in the large-count ones.
struct numbers {
    void *at;
    bool wide;
};

static inline int64_t numbers_get(struct numbers numbers, int64_t i)
{
    return numbers.wide ? ((const int64_t *)numbers.at)[i] : ((const int *)numbers.at)[i];
}

static inline void numbers_set(struct numbers numbers, int64_t i, int64_t value)
{
    if (numbers.wide)
        ((int64_t *)numbers.at)[i] = value;
    else
        ((int *)numbers.at)[i] = (int)value;
}

// Datatype handles of any ABI.
struct datatypes {
    void *at;
    const struct datatypes_access {
        struct datatype *(*get)(const void *at, int64_t i); // NULL for a null, freed or invalid handle
        void (*set)(void *at, int64_t i, struct datatype *type);
    } * access;
};

static inline struct datatype *datatypes_get(struct datatypes types, int64_t i)
{
    return types.access->get(types.at, i);
}

static inline void datatypes_set(struct datatypes types, int64_t i, struct datatype *type)
{
    types.access->set(types.at, i, type);
}
