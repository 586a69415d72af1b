// The lock of MPI_Win_lock. An origin on the target's host takes it directly, in shared memory. The target
// takes it on behalf of remote origins.
#pragma once

#include "rma/window.h"

// With `may_return_early`, this may return before a remote grant: the target defers accesses until then.
status lock_take(struct window_member *target, bool exclusive, bool may_return_early);

// For reports about hangs, as in "for an exclusive lock on".
const char *lock_wanted(bool exclusive);

// For a failed window: forgets pending lock requests to and from this member.
void lock_forget(struct window_member *member);

// The epoch's accesses must be complete at the target, or all still be in the batch with the lock request.
status lock_release(struct window_member *target, bool exclusive);

// Window packets sent, minus the sum of all `outgoing.packets`; see other_packets in lock.c. A reply or a
// batch adds one, and each packet that joins a batch subtracts one.
INTERNAL uint64_t packets_beside_origins;

// At the target. The origin's later packets are deferred until the lock is granted.
void lock_for_origin(struct window_member *origin, bool exclusive);
void unlock_for_origin(struct window_member *origin);

static inline bool lock_keeps_waiting(const struct window_member *origin)
{
    return !list_is_empty(&origin->incoming.link);
}
