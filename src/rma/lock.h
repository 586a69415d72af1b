// A target's lock. Its neighbours take it themselves, and it takes it on behalf of all other origins.
#pragma once

#include "rma/window.h"

status lock_take(struct member *target, bool exclusive);

// The target has all that was sent under the lock.
status lock_give_up(struct member *target, bool exclusive);

// At the target. The origin gets its answer once it has the lock.
void lock_for_origin(struct member *origin, bool exclusive);
void unlock_for_origin(struct member *origin);
