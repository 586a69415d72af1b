// The attributes of communicators, datatypes and windows, and their keys.
#include "api/calls.h"
#include "api/checks.h"
#include "base/settings.h"
#include "comm/attribute.h"
#include "comm/error_codes.h"
#include "rma/window.h"

static status create_key(enum object_kind target, struct copy_callback copy, struct delete_callback delete,
                         struct keyval **keyval, intptr_t extra_state)
{
    struct keyval *made = object_new(OBJECT_KEYVAL, sizeof *made, NULL);
    *made = (struct keyval){made->object, target, copy, delete, extra_state, false};
    *keyval = made;
    return OK;
}

static status free_key(enum object_kind target, struct keyval **keyval)
{
    TRY(keyval_check_own(*keyval, target));
    bool first_time = !(*keyval)->freed;
    (*keyval)->freed = true;
    if (first_time)
        object_drop_handle(&(*keyval)->object);
    *keyval = NULL;
    return OK;
}

// Defines api_comm_create_keyval, api_comm_free_keyval, api_comm_set_attr and api_comm_delete_attr, or the
// same for another kind.
#define ATTRIBUTE_CALLS(prefix, type, kind)                                                                  \
    status api_##prefix##_create_keyval(struct copy_callback copy, struct delete_callback delete,            \
                                        struct keyval **keyval, intptr_t extra_state)                        \
    {                                                                                                        \
        return create_key(kind, copy, delete, keyval, extra_state);                                          \
    }                                                                                                        \
    status api_##prefix##_free_keyval(struct keyval **keyval)                                                \
    {                                                                                                        \
        return free_key(kind, keyval);                                                                       \
    }                                                                                                        \
    status api_##prefix##_set_attr(struct type *owner, struct keyval *keyval, struct attribute_value value)  \
    {                                                                                                        \
        return attribute_set(&owner->object, &owner->attributes, keyval, value);                             \
    }                                                                                                        \
    status api_##prefix##_delete_attr(struct type *owner, struct keyval *keyval)                             \
    {                                                                                                        \
        return attribute_delete(&owner->object, &owner->attributes, keyval);                                 \
    }

ATTRIBUTE_CALLS(comm, comm, OBJECT_COMM)
ATTRIBUTE_CALLS(type, datatype, OBJECT_DATATYPE)
ATTRIBUTE_CALLS(win, window, OBJECT_WINDOW)

// The standard asks for these on MPI_COMM_WORLD, but libraries read them from whatever they were given.
static const struct attribute_value *predefined_value(enum builtin_keyval key)
{
    static struct attribute_value values[KEYVAL_COUNT_ALL];
    const int integers[KEYVAL_COUNT_ALL] = {[KEYVAL_TAG_UB] = TAG_MAX,
                                            [KEYVAL_IO] = MPI_ANY_SOURCE,
                                            [KEYVAL_HOST] = MPI_PROC_NULL,
                                            [KEYVAL_WTIME_IS_GLOBAL] = job.host_count == 1,
                                            [KEYVAL_APPNUM] = job.app_number,
                                            [KEYVAL_UNIVERSE_SIZE] = job.universe_size,
                                            [KEYVAL_FT] = settings.fault_tolerance};
    if (key == KEYVAL_LASTUSEDCODE)
        return &last_used_code;
    if (values[key].form != ATTRIBUTE_INT)
        values[key] = (struct attribute_value){ATTRIBUTE_INT, .integer = integers[key]};
    return &values[key];
}

status api_comm_get_attr(struct comm *comm, struct keyval *comm_keyval,
                         const struct attribute_value **attribute_val, bool *flag)
{
    TRY(attribute_get(&comm->object, comm->attributes, comm_keyval, attribute_val, flag));
    if (object_is_predefined(&comm_keyval->object)) {
        *attribute_val = predefined_value(comm_keyval->object.id);
        *flag = true;
    }
    return OK;
}

status api_type_get_attr(struct datatype *datatype, struct keyval *type_keyval,
                         const struct attribute_value **attribute_val, bool *flag)
{
    return attribute_get(&datatype->object, datatype->attributes, type_keyval, attribute_val, flag);
}

status api_win_get_attr(struct window *win, struct keyval *win_keyval,
                        const struct attribute_value **attribute_val, bool *flag)
{
    return attribute_get(&win->object, win->attributes, win_keyval, attribute_val, flag);
}
