// The part of a target's window that an access touches. Origin and target check it alike.
#pragma once

#include "rma/window.h"

struct rma_span {
    int64_t first, bytes; // from the lowest byte to the highest, holes included
};

// Computes the span of `count` elements at `offset`. False on overflow.
static inline bool span_of(int64_t offset, int64_t count, const struct datatype *type, struct rma_span *span)
{
    int64_t to_last = 0;
    *span = (struct rma_span){offset, 0};
    return count == 0 || type->size == 0 ||
           !(__builtin_mul_overflow(count - 1, type->extent, &to_last) ||
             __builtin_add_overflow(offset, type->true_lower_bound, &span->first) ||
             __builtin_add_overflow(span->first, smaller(to_last, 0), &span->first) ||
             __builtin_add_overflow(larger(to_last, 0), type->true_extent, &span->bytes) ||
             __builtin_sub_overflow(span->bytes, smaller(to_last, 0), &span->bytes));
}

static inline bool span_fits(struct rma_span span, int64_t size)
{
    return span.bytes == 0 || (span.first >= 0 && span.bytes <= size - span.first);
}

// Whether this rank's own window holds all of `count` elements at `offset`. It sets `span` in any case.
bool span_is_exposed(const struct window *window, int64_t offset, int64_t count, const struct datatype *type,
                     struct rma_span *span);

COLD status span_outside_window(const struct window_member *target, struct rma_span span);

// `why` ends the message.
COLD status span_outside_epoch(const struct window_member *target, struct rma_span span, const char *why);
