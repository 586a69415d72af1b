// The prologue and epilogue of every binding: the initialisation check, the lock, and the error handler.
#pragma once

#include "api/entry.h"

#include <stdatomic.h>

#define CALLER __builtin_return_address(0)

static inline void call_begin(const char *name, void *caller)
{
    current_call.name = name;
    current_call.return_address = caller;
}

// For the quick body of a hot call. If this returns false, the gated body must follow.
static ALWAYS_INLINE bool call_enter_quickly(void)
{
    return engine_enter_by_bias(&own_bias.may_skip_routes);
}

// Takes the lock and returns true if MPI is initialised. Otherwise returns false, without the lock.
static ALWAYS_INLINE bool call_enter_inline(const char *name, void *caller, worker_set needed)
{
    call_begin(name, caller);
    if (unlikely(atomic_load_explicit(&api_gate, memory_order_acquire) == GATE_CLOSED))
        return false;
    engine_enter(needed);
    return true;
}

bool call_enter(const char *name, void *caller, worker_set needed);
void call_enter_any_time(const char *name, void *caller);

// The call_leave functions raise any error, release the lock, and return the error code in this ABI.
// `owner` and `kind` choose the error handler, as in api_raise.
int call_leave(status result, void *owner, enum object_kind kind);
int call_leave_tool(status result);

static ALWAYS_INLINE int call_leave_inline(status result, void *owner, enum object_kind kind)
{
    return likely(!result) && engine_leave_by_bias() ? 0 : call_leave(result, owner, kind);
}

// What a failed call is about to return. The program's error handler may change it, as in the other MPIs.
INTERNAL THREAD_LOCAL int code_for_program;

// For a call that holds no lock.
int call_leave_unlocked(status result);

// Raises the error for a call made while MPI is not initialised.
COLD int call_refuse(enum object_kind kind);

// The whole of a call that Dunlin exports only so that programs load. `lacking` names what it would need.
COLD int call_unsupported(const char *name, void *caller, enum object_kind kind, intptr_t owner,
                          const char *lacking);

COLD status explain_null_argument(const char *parameter);
COLD status explain_ignored_status(void);

// These two surround a user callback. It runs without the lock, and may make MPI calls of its own.
static inline struct call callback_begin(void)
{
    struct call outer = current_call;
    current_call.error_owner = NULL;
    engine_unlock();
    return outer;
}

static inline void callback_end(struct call outer)
{
    current_call = outer;
    engine_lock();
}
