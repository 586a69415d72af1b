// Argument checks that many calls share.
#pragma once

#include "comm/comm.h"
#include "datatype/datatype.h"

enum { TAG_MAX = INT32_MAX };

COLD status explain_bad_buffer(const void *base, int64_t count, const struct datatype *type);

// Checks a call's buffer, count and datatype, and gives them as one. `type` is NULL if its handle was
// unusable. MPI_IN_PLACE is refused: a call that allows it looks for it first.
static inline status check_buffer(const void *base, int64_t count, const struct datatype *type,
                                  struct buffer *buffer)
{
    int64_t bytes = 0;
    if (unlikely(!type || !type->committed || count < 0 ||
                 __builtin_mul_overflow(count, type->size, &bytes) ||
                 (uintptr_t)base <= (uintptr_t)MPI_IN_PLACE))
        TRY(explain_bad_buffer(base, count, type));
    *buffer = buffer_of(base, count, type);
    return OK;
}
