// The attributes of communicators, datatypes and windows, and their keys.
#include "api/calls.h"
#include "api/checks.h"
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

status api_comm_create_keyval(struct copy_callback comm_copy_attr_fn,
                              struct delete_callback comm_delete_attr_fn, struct keyval **comm_keyval,
                              intptr_t extra_state)
{
    return create_key(OBJECT_COMM, comm_copy_attr_fn, comm_delete_attr_fn, comm_keyval, extra_state);
}

status api_comm_free_keyval(struct keyval **comm_keyval)
{
    return free_key(OBJECT_COMM, comm_keyval);
}

status api_type_create_keyval(struct copy_callback type_copy_attr_fn,
                              struct delete_callback type_delete_attr_fn, struct keyval **type_keyval,
                              intptr_t extra_state)
{
    return create_key(OBJECT_DATATYPE, type_copy_attr_fn, type_delete_attr_fn, type_keyval, extra_state);
}

status api_type_free_keyval(struct keyval **type_keyval)
{
    return free_key(OBJECT_DATATYPE, type_keyval);
}

status api_win_create_keyval(struct copy_callback win_copy_attr_fn, struct delete_callback win_delete_attr_fn,
                             struct keyval **win_keyval, intptr_t extra_state)
{
    return create_key(OBJECT_WINDOW, win_copy_attr_fn, win_delete_attr_fn, win_keyval, extra_state);
}

status api_win_free_keyval(struct keyval **win_keyval)
{
    return free_key(OBJECT_WINDOW, win_keyval);
}

// The standard asks for these on MPI_COMM_WORLD, but libraries read them from whatever they were given.
static const struct attribute_value *predefined_value(enum builtin_keyval key)
{
    static struct attribute_value values[KEYVAL_COUNT_ALL];
    const int integers[KEYVAL_COUNT_ALL] = {
        [KEYVAL_TAG_UB] = TAG_MAX,        [KEYVAL_IO] = MPI_ANY_SOURCE,
        [KEYVAL_HOST] = MPI_PROC_NULL,    [KEYVAL_WTIME_IS_GLOBAL] = job.host_count == 1,
        [KEYVAL_APPNUM] = job.app_number, [KEYVAL_UNIVERSE_SIZE] = job.universe_size};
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

status api_comm_set_attr(struct comm *comm, struct keyval *comm_keyval, struct attribute_value attribute_val)
{
    return attribute_set(&comm->object, &comm->attributes, comm_keyval, attribute_val);
}

status api_comm_delete_attr(struct comm *comm, struct keyval *comm_keyval)
{
    return attribute_delete(&comm->object, &comm->attributes, comm_keyval);
}

status api_type_get_attr(struct datatype *datatype, struct keyval *type_keyval,
                         const struct attribute_value **attribute_val, bool *flag)
{
    return attribute_get(&datatype->object, datatype->attributes, type_keyval, attribute_val, flag);
}

status api_type_set_attr(struct datatype *datatype, struct keyval *type_keyval,
                         struct attribute_value attribute_val)
{
    return attribute_set(&datatype->object, &datatype->attributes, type_keyval, attribute_val);
}

status api_type_delete_attr(struct datatype *datatype, struct keyval *type_keyval)
{
    return attribute_delete(&datatype->object, &datatype->attributes, type_keyval);
}

status api_win_set_attr(struct window *win, struct keyval *win_keyval, struct attribute_value attribute_val)
{
    return attribute_set(&win->object, &win->attributes, win_keyval, attribute_val);
}

status api_win_get_attr(struct window *win, struct keyval *win_keyval,
                        const struct attribute_value **attribute_val, bool *flag)
{
    return attribute_get(&win->object, win->attributes, win_keyval, attribute_val, flag);
}

status api_win_delete_attr(struct window *win, struct keyval *win_keyval)
{
    return attribute_delete(&win->object, &win->attributes, win_keyval);
}
