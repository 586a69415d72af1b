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
