// A target's lock. Local origins take it themselves, and it takes it on behalf of all other origins.
#pragma once

#include "rma/window.h"

// With `may_return_early`, a remote lock may still be on its way: the target keeps accesses back until then.
status lock_take(struct window_member *target, bool exclusive, bool may_return_early);

// For reports about hangs, as in "for an exclusive lock on".
const char *lock_wanted(bool exclusive);

// For a window that has failed: no lock is awaited from the member, or granted to it.
void lock_forget(struct window_member *member);

// The target has all that was sent under the lock, or it is all in the lock's batch.
status lock_release(struct window_member *target, bool exclusive);

// Window packets that have left, less those that origins have counted. A reply adds one, and so does a batch,
// while each packet that joins a batch subtracts one.
INTERNAL uint64_t packets_beside_origins;

// At the target. What the origin sends next is served once it has the lock.
void lock_for_origin(struct window_member *origin, bool exclusive);
void unlock_for_origin(struct window_member *origin);

static inline bool lock_keeps_waiting(const struct window_member *origin)
{
    return !list_is_empty(&origin->incoming.link);
}
