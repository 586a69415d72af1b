// How CPU atomics and ordinary code take turns at one target's memory.
//
// A short update is a *visit*. Any number may be under way, since they use CPU atomics, and each says so only
// in a line of its own. Any other update takes a *turn*, which keeps out visits and other turns, and so may
// use vector code. A visitor that finds a turn under way gets in before the next, if it ends soon.
#pragma once

#include "rma/window.h"

// A `presence` is one of these, or the number of the turn whose end its visitor awaits. Those are odd.
enum { VISITOR_ABSENT = 0, VISITOR_PRESENT = 2 };

static inline void visit_end(const struct member *target)
{
    atomic_store_explicit(&target->visitor->presence, VISITOR_ABSENT, memory_order_release);
}

// For a target that has been visited before. False if that would mean waiting.
static inline bool visit_try(const struct member *target)
{
    atomic_store(&target->visitor->presence, VISITOR_PRESENT);
    if (likely(atomic_load(&target->control->turn) % 2 == 0))
        return true;
    visit_end(target);
    return false;
}

void visit_begin(struct member *target);

void turn_begin(const struct member *target);
void turn_end(const struct member *target);
