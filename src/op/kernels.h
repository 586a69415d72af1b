// The reduction kernels. They are chosen by an element's arithmetic and size, so that types which differ
// only in name share them. None needs its operands aligned.
#pragma once

#include "op/op.h"

// A list of these ends with a NULL kernel. Where the sign makes no difference, only ARITHMETIC_UNSIGNED is
// listed.
struct kernel_entry {
    uint8_t op, arithmetic, bytes;
    reduce_kernel *kernel;
};

struct instruction_set {
    const char *name;
    bool (*is_available)(void);
    const struct kernel_entry *kernels;
};

// From the narrowest to the widest, ending with a NULL name. All give the same bits, a NaN's payload aside.
INTERNAL const struct instruction_set instruction_sets[];

// For the types that have no vector kernel.
INTERNAL const struct kernel_entry scalar_kernels[];

// By `enum builtin_type`.
INTERNAL const struct location_kernels {
    reduce_kernel *minimum, *maximum;
    reduce_kernel *packed_minimum, *packed_maximum; // for pairs with no padding in or between them
} location_kernels[TYPE_COUNT_ALL];

// As op_kernel, for a predefined type whose elements have been packed.
static inline reduce_kernel *op_packed_kernel(const struct op *op, const struct datatype *element)
{
    if (likely(element->contiguous))
        return op_kernel(op, element);
    const struct location_kernels *kernels = &location_kernels[element->object.id];
    return op->object.id == OP_MINLOC ? kernels->packed_minimum : kernels->packed_maximum;
}
