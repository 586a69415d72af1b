// Puts, gets and updates, each by the best path to its target.
#pragma once

#include "engine/request.h"
#include "rma/epochs.h"
#include "rma/update.h"

// The target's side of a call, with its arguments checked.
struct access {
    struct window *window;
    int rank;
    int64_t displacement, count;
    struct datatype *type;
    struct request **request; // NULL unless the call makes one; it is `finished_request` at first
};

// `data` is no longer than the target's, and `room` no shorter.
status access_put(const struct access *access, const struct buffer *data);
status access_get(const struct access *access, const struct buffer *room);
status access_update(const struct access *access, const struct update *update);

// The short way to contiguous bytes of a target. NULL unless they are mapped, inside the window, and under
// an epoch of the target's own.
static inline char *access_at_hand(const struct window *window, int rank, int64_t displacement, int64_t bytes)
{
    const struct member *target = (unsigned)rank < (unsigned)window->size ? window->members[rank] : NULL;
    int64_t offset;
    if (likely(target && target->direct && target->epoch != EPOCH_NONE &&
               !__builtin_mul_overflow(displacement, target->unit, &offset) && offset >= 0 && bytes > 0 &&
               bytes <= target->size - offset))
        return target->memory + offset;
    return NULL;
}
