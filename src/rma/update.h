// Atomic updates of window memory that this rank can address.
//
// Every update, short or long, by a neighbour or on behalf of a distant origin, holds the target's one
// spin lock. That is what lets a long one use vector code and still be atomic with all the others.
#pragma once

#include "coll/slice.h"
#include "op/op.h"
#include "rma/window.h"

// Stands among the operations for MPI_Compare_and_swap. Its operand is the new value and then the old.
enum { OP_COMPARE_AND_SWAP = OP_COUNT_ALL, ELEMENT_BYTES_MAX = 32 };

struct update {
    int op;                         // an `enum builtin_op`, or OP_COMPARE_AND_SWAP
    const struct datatype *element; // predefined
    struct buffer operand;          // may be shorter than the target, or empty
    struct buffer result;           // gets what the target held; may be empty
};

// The bytes from `start` on, `limit` at most: none if the buffer ends before.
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

void update_apply(const struct update *update, struct control *control, const struct buffer *target);

void update_await_turn(struct control *control);

static inline void update_begin(struct control *control)
{
    if (unlikely(atomic_exchange_explicit(&control->accumulating, true, memory_order_acquire)))
        update_await_turn(control);
}

static inline void update_end(struct control *control)
{
    atomic_store_explicit(&control->accumulating, false, memory_order_release);
}

// With a constant size, each copy is one instruction.
static ALWAYS_INLINE void copy_word(void *to, const void *from, int64_t bytes)
{
    if (bytes == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else if (bytes == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else
        memcpy(to, from, (size_t)bytes);
}

// Fetches and updates one contiguous element. False, with nothing done, if that needs update_apply or fails.
static inline bool update_word(struct control *control, char *word, const struct op *op,
                               const struct datatype *element, const void *operand, void *result)
{
    bool computes = update_computes((int)op->object.id);
    reduce_kernel *kernel = computes ? op_kernel(op, element) : NULL;
    if (computes && (!kernel || ((uintptr_t)word | (uintptr_t)operand) & (uintptr_t)(element->alignment - 1)))
        return false;
    char old[ELEMENT_BYTES_MAX];
    int64_t bytes = element->size;
    update_begin(control);
    copy_word(old, word, bytes);
    if (kernel)
        kernel(word, operand, word, 1);
    else if (op->object.id == OP_REPLACE)
        copy_word(word, operand, bytes);
    update_end(control);
    copy_word(result, old, bytes);
    return true;
}
