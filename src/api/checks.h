// Argument checks that many calls share.
#pragma once

#include "comm/comm.h"
#include "datatype/datatype.h"

enum { TAG_MAX = INT32_MAX };

// In an intercommunicator, a rank of the remote group.
status check_rank(int rank, const struct comm *comm);

// Allows no wildcard.
status check_tag(int tag);

// An array of the program's with its length; `of_what` is a plural, for the message.
COLD status explain_bad_array(int64_t count, const char *of_what);

static inline status check_array(const void *array, int64_t count, const char *of_what)
{
    return likely(count == 0 || (count > 0 && array)) ? OK : explain_bad_array(count, of_what);
}

COLD status explain_bad_buffer(const void *base, int64_t count, const struct datatype *type);

static ALWAYS_INLINE bool are_plain_elements(const void *base, int64_t count, const struct datatype *type)
{
    int64_t bytes = 0;
    return likely(type && type->committed && count >= 0 &&
                  !__builtin_mul_overflow(count, type->size, &bytes) &&
                  (uintptr_t)base > (uintptr_t)MPI_IN_PLACE);
}

// Checks a call's buffer, count and datatype. `type` is NULL if its handle was unusable. MPI_IN_PLACE is
// refused: a call that allows it looks for it first.
static ALWAYS_INLINE status check_elements(const void *base, int64_t count, const struct datatype *type)
{
    return are_plain_elements(base, count, type) ? OK : explain_bad_buffer(base, count, type);
}

// As check_elements, and describes the elements as a struct buffer.
static ALWAYS_INLINE status check_buffer(const void *base, int64_t count, const struct datatype *type,
                                         struct buffer *buffer)
{
    TRY(check_elements(base, count, type));
    *buffer = buffer_locate(base, count, type);
    return OK;
}
