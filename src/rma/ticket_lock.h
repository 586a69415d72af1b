// A reader-writer lock that processes share, granted in the order in which it was asked for.
//
//   asked      | shared requests | exclusive requests |    32 bits each
//   released   | shared releases | exclusive releases |
//
// An exclusive request is granted once all earlier ones are released, and a shared one once the earlier
// exclusive ones are. Both words wrap and carry alike, so they stay comparable for ever.
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

struct ticket_lock {
    _Atomic uint64_t asked, released;
};

struct lock_ticket {
    uint64_t before; // the requests that came earlier
    bool exclusive;
};

static inline uint64_t ticket_step(bool exclusive)
{
    return exclusive ? 1 : UINT64_C(1) << 32;
}

static inline struct lock_ticket ticket_take(struct ticket_lock *lock, bool exclusive)
{
    return (struct lock_ticket){atomic_fetch_add(&lock->asked, ticket_step(exclusive)), exclusive};
}

static inline bool ticket_is_granted(struct ticket_lock *lock, struct lock_ticket ticket)
{
    uint64_t released = atomic_load(&lock->released);
    return ticket.exclusive ? released == ticket.before : (uint32_t)released == (uint32_t)ticket.before;
}

// True if somebody may be waiting for this release.
static inline bool ticket_release(struct ticket_lock *lock, bool exclusive)
{
    uint64_t released = atomic_fetch_add(&lock->released, ticket_step(exclusive)) + ticket_step(exclusive);
    uint64_t asked = atomic_load(&lock->asked);
    return exclusive ? asked != released : (uint32_t)asked != (uint32_t)released;
}
