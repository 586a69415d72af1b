// The accumulate lock, which makes all updates of one target's memory atomic with one another.
//
// Short updates use CPU atomics, so any number of these *atomic accessors* may run at once. Each announces
// itself in a cache line of its own. Any other update takes the lock, which excludes the accessors too, and
// so may use vector code.
//
//   accessor                            lock holder
//   state = ACTIVE                      make the sequence odd
//   if the sequence is odd, wait        wait until no accessor is ACTIVE
//   update; state = IDLE                update; make the sequence even
//
// A waiting accessor goes before the next holder, unless it has waited long enough to give up its core.
#pragma once

#include "rma/window.h"

// An accessor's state is one of these, or the odd sequence number whose end it awaits.
enum { ACCESSOR_IDLE = 0, ACCESSOR_ACTIVE = 2 };

static inline void accessor_leave(const struct window_member *target)
{
    atomic_store_explicit(&target->accessor->state, ACCESSOR_IDLE, memory_order_release);
}

// Needs `target->accessor`, which the first accessor_enter sets. False if the lock is held.
static inline bool accessor_try_enter(const struct window_member *target)
{
    atomic_store(&target->accessor->state, ACCESSOR_ACTIVE);
    if (likely(atomic_load(&target->control->accumulate_sequence) % 2 == 0))
        return true;
    accessor_leave(target);
    return false;
}

void accessor_enter(struct window_member *target);

void accumulate_lock(const struct window_member *target);
void accumulate_unlock(const struct window_member *target);
