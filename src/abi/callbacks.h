// The `invoke` members of base/callback.h, for functions written in C.
#pragma once

#include "api/calls_types.h"

#define DECLARE_INVOKE(role, name) __typeof__(*((struct role##_callback *)0)->invoke) name

DECLARE_INVOKE(copy, invoke_c_copy);
DECLARE_INVOKE(delete, invoke_c_delete);
DECLARE_INVOKE(reduce, invoke_c_reduce);
DECLARE_INVOKE(reduce, invoke_c_reduce_large);
DECLARE_INVOKE(query, invoke_c_query);
DECLARE_INVOKE(free, invoke_c_free);
DECLARE_INVOKE(cancel, invoke_c_cancel);
DECLARE_INVOKE(conversion, invoke_c_conversion);
DECLARE_INVOKE(conversion, invoke_c_conversion_large);
DECLARE_INVOKE(extent, invoke_c_extent);
DECLARE_INVOKE(event, invoke_c_event);
DECLARE_INVOKE(event_free, invoke_c_event_free);
DECLARE_INVOKE(event_dropped, invoke_c_event_dropped);

// A NULL owner does not say which null handle to pass, so each kind has its own.
DECLARE_INVOKE(error, invoke_c_comm_error);
DECLARE_INVOKE(error, invoke_c_win_error);
DECLARE_INVOKE(error, invoke_c_file_error);
DECLARE_INVOKE(error, invoke_c_session_error);

// Defines those four for a language, from its `handle_error`.
#define DEFINE_ERROR_INVOKE(name, kind)                                                                      \
    void name(user_function function, struct object *owner, int code)                                        \
    {                                                                                                        \
        handle_error(function, kind, owner, code);                                                           \
    }
#define DEFINE_ERROR_INVOKES(prefix)                                                                         \
    DEFINE_ERROR_INVOKE(prefix##_comm_error, OBJECT_COMM)                                                    \
    DEFINE_ERROR_INVOKE(prefix##_win_error, OBJECT_WINDOW)                                                   \
    DEFINE_ERROR_INVOKE(prefix##_file_error, OBJECT_FILE)                                                    \
    DEFINE_ERROR_INVOKE(prefix##_session_error, OBJECT_SESSION)

// A Fortran call may reach a C binding through a profiling tool. During such a call, other_callbacks lists
// its Fortran procedures, which need another `invoke` than C's. The list ends with a NULL `invoke`.
struct other_callback {
    user_function function, c_invoke, invoke;
};
INTERNAL THREAD_LOCAL const struct other_callback *other_callbacks;

user_function choose_invoke(user_function function, user_function c_invoke);
#define CHOOSE_INVOKE(function, c_invoke)                                                                    \
    (__typeof__(&(c_invoke)))choose_invoke(function, (user_function)(c_invoke))

// The program may have freed the object that a callback is about. These keep its handle usable meanwhile.
static inline void hold_handle(void *object)
{
    if (object)
        object_add_handle(object);
}

static inline void release_handle(void *object)
{
    if (object)
        object_drop_handle(object);
}
