// A reader-writer lock that processes share, granted in the order in which it was asked for.
//
// Both words count exclusive turns in their low half and shared ones in their high half. They wrap and
// carry alike, so they stay comparable for ever.
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

struct ticket_lock {
    _Atomic uint64_t asked, released;
};

struct ticket {
    uint64_t before; // the turns that were asked for earlier
    bool exclusive;
};

static inline uint64_t ticket_step(bool exclusive)
{
    return exclusive ? 1 : UINT64_C(1) << 32;
}

static inline struct ticket ticket_take(struct ticket_lock *lock, bool exclusive)
{
    return (struct ticket){atomic_fetch_add(&lock->asked, ticket_step(exclusive)), exclusive};
}

static inline bool ticket_is_due(struct ticket_lock *lock, struct ticket ticket)
{
    uint64_t released = atomic_load(&lock->released);
    return ticket.exclusive ? released == ticket.before : (uint32_t)released == (uint32_t)ticket.before;
}

static inline bool ticket_lock_is_taken(struct ticket_lock *lock)
{
    uint64_t released = atomic_load(&lock->released);
    return atomic_load(&lock->asked) != released;
}

// True if somebody may be waiting for this release.
static inline bool ticket_release(struct ticket_lock *lock, bool exclusive)
{
    uint64_t released = atomic_fetch_add(&lock->released, ticket_step(exclusive)) + ticket_step(exclusive);
    uint64_t asked = atomic_load(&lock->asked);
    return exclusive ? asked != released : (uint32_t)asked != (uint32_t)released;
}
