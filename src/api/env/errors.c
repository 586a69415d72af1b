// Error handlers of every kind of object, and error codes.
#include "api/calls.h"
#include "comm/comm.h"
#include "comm/error_codes.h"

static status create_handler(enum object_kind target, struct error_callback callback,
                             struct errhandler **handler)
{
    if (!callback.function)
        return fail(MPI_ERR_ARG, "the function is NULL");
    *handler = object_new(OBJECT_ERRHANDLER, sizeof **handler, NULL);
    (*handler)->target = target;
    (*handler)->user = callback;
    return OK;
}

static status set_handler(void *owner, enum object_kind kind, struct errhandler *handler)
{
    TRY(errhandler_check(handler, kind));
    errhandler_assign(errhandler_of(owner), handler);
    if (owner == &comm_self)
        default_error_owner = &comm_self;
    return OK;
}

// Defines api_comm_create_errhandler, api_comm_set_errhandler, api_comm_get_errhandler and
// api_comm_call_errhandler, or the same for another kind.
#define ERRHANDLER_CALLS(prefix, type, kind)                                                                 \
    status api_##prefix##_create_errhandler(struct error_callback callback, struct errhandler **errhandler)  \
    {                                                                                                        \
        return create_handler(kind, callback, errhandler);                                                   \
    }                                                                                                        \
    status api_##prefix##_set_errhandler(struct type *owner, struct errhandler *errhandler)                  \
    {                                                                                                        \
        return set_handler(owner, kind, errhandler);                                                         \
    }                                                                                                        \
    status api_##prefix##_get_errhandler(struct type *owner, struct errhandler **errhandler)                 \
    {                                                                                                        \
        *errhandler = object_add_handle(&(*errhandler_of((struct object *)owner))->object);                  \
        return OK;                                                                                           \
    }                                                                                                        \
    status api_##prefix##_call_errhandler(struct type *owner, int code)                                      \
    {                                                                                                        \
        errhandler_run(*errhandler_of((struct object *)owner), (struct object *)owner, (uint32_t)code);      \
        return OK;                                                                                           \
    }

ERRHANDLER_CALLS(comm, comm, OBJECT_COMM)
ERRHANDLER_CALLS(win, window, OBJECT_WINDOW)
ERRHANDLER_CALLS(file, file, OBJECT_FILE)
ERRHANDLER_CALLS(session, session, OBJECT_SESSION)

status api_errhandler_free(struct errhandler **errhandler)
{
    object_drop_handle(&(*errhandler)->object);
    *errhandler = NULL;
    return OK;
}

static status check_code(int code)
{
    return error_class_of(code) < 0 ? fail(MPI_ERR_ARG, "%d is not an error code", code) : OK;
}

status api_error_class(int errorcode, int *errorclass)
{
    TRY(check_code(errorcode));
    *errorclass = error_class_of(errorcode);
    return OK;
}

status api_error_string(int errorcode, char *string, int *resultlen)
{
    TRY(check_code(errorcode));
    error_string(errorcode, string);
    *resultlen = (int)strlen(string);
    return OK;
}

status api_add_error_class(int *errorclass)
{
    *errorclass = error_add_class();
    return OK;
}

status api_add_error_code(int errorclass, int *errorcode)
{
    return error_add_code(errorclass, errorcode);
}

status api_add_error_string(int errorcode, const char *string)
{
    return error_set_string(errorcode, string);
}

status api_remove_error_class(int errorclass)
{
    return error_remove(errorclass, true);
}

status api_remove_error_code(int errorcode)
{
    return error_remove(errorcode, false);
}

status api_remove_error_string(int errorcode)
{
    return error_set_string(errorcode, NULL);
}
