// Reduction operations.
#pragma once

#include "base/callback.h"
#include "datatype/datatype.h"

struct op {
    struct object object; // a predefined operation's id is its `enum builtin_op`: OP_SUM for MPI_SUM
    bool commutative;
    struct reduce_callback user;
};
INTERNAL struct op builtin_ops[OP_COUNT_ALL];

// For messages: its name, or "a user's operation".
const char *op_label(const struct op *op);

// out[i] = left[i] op right[i], for elements of one predefined type. `out` may be either input.
typedef void reduce_kernel(void *out, const void *left, const void *right, int64_t count);

INTERNAL reduce_kernel *_Atomic chosen_kernels[TYPE_COUNT_ALL][OP_COUNT_ALL];
reduce_kernel *op_choose_kernel(const struct op *op, const struct datatype *element);
status op_check_without_kernel(const struct op *op, const struct datatype *type);

// For the elements of `type->element`. NULL for a user's operation, and for a pair that MPI does not define.
static inline reduce_kernel *op_kernel(const struct op *op, const struct datatype *type)
{
    if (!object_is_predefined(&op->object) || !type->element)
        return NULL;
    reduce_kernel *kernel = chosen_kernels[type->element->object.id][op->object.id];
    return likely(kernel) ? kernel : op_choose_kernel(op, type->element);
}

// Fails with MPI_ERR_OP, naming both, unless the pair is defined. MPI_REPLACE and MPI_NO_OP pass.
static inline status op_check(const struct op *op, const struct datatype *type)
{
    return likely(op_kernel(op, type)) ? OK : op_check_without_kernel(op, type);
}

// inout = in op inout, for `count` elements laid out as `type`. It may call the program's code.
// It does not take MPI_REPLACE or MPI_NO_OP.
void op_reduce(const struct op *op, const void *in, void *inout, int64_t count, struct datatype *type);
