// Atomic updates of window memory that this rank can address, for itself or on behalf of a remote origin.
#pragma once

#include "coll/slice.h"
#include "rma/accumulate_lock.h"
#include "rma/cpu_atomics.h"

enum { ELEMENT_BYTES_MAX = 32 };

struct update {
    int op;                         // an `enum builtin_op`, or OP_COMPARE_AND_SWAP
    const struct datatype *element; // predefined
    struct buffer operand;          // may be shorter than the target, or empty
    struct buffer result;           // gets what the target held; may be empty
};

// At most `limit` bytes of `whole`, from `start` on. Empty if `start` is past its end.
static inline struct buffer part_of(const struct buffer *whole, int64_t start, int64_t limit,
                                    struct slice *slice)
{
    int64_t bytes = smaller(limit, whole->bytes - start);
    return bytes > 0 ? buffer_slice(whole, start, bytes, slice) : (struct buffer){0};
}

static inline bool update_computes(int op)
{
    return op != OP_REPLACE && op != OP_NO_OP;
}

void update_apply(const struct update *update, struct window_member *target, const struct buffer *memory);

// Fetches and updates one element of 4 or 8 bytes, if one instruction can do that now.
static ALWAYS_INLINE bool update_by_instruction(struct window_member *target, void *address, int64_t bytes,
                                                int op, const struct datatype *element, const void *operand,
                                                void *result)
{
    if (unlikely(!target->accessor || (uintptr_t)address % (uintptr_t)bytes != 0) ||
        unlikely(!cpu_atomic_has_instruction(op, element)) || !accessor_try_enter(target))
        return false;
    cpu_atomic_update(address, bytes, op, NULL, operand, result);
    accessor_leave(target);
    target->settled = ATOMICS_ARE_FENCES;
    return true;
}
