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

static status get_handler(void *owner, struct errhandler **handler)
{
    *handler = object_add_handle(&(*errhandler_of(owner))->object);
    return OK;
}

static status call_handler(void *owner, int code)
{
    errhandler_run(*errhandler_of(owner), owner, (uint32_t)code);
    return OK;
}

status api_comm_create_errhandler(struct error_callback comm_errhandler_fn, struct errhandler **errhandler)
{
    return create_handler(OBJECT_COMM, comm_errhandler_fn, errhandler);
}

status api_comm_set_errhandler(struct comm *comm, struct errhandler *errhandler)
{
    return set_handler(comm, OBJECT_COMM, errhandler);
}

status api_comm_get_errhandler(struct comm *comm, struct errhandler **errhandler)
{
    return get_handler(comm, errhandler);
}

status api_comm_call_errhandler(struct comm *comm, int errorcode)
{
    return call_handler(comm, errorcode);
}

status api_win_create_errhandler(struct error_callback win_errhandler_fn, struct errhandler **errhandler)
{
    return create_handler(OBJECT_WINDOW, win_errhandler_fn, errhandler);
}

status api_win_set_errhandler(struct window *win, struct errhandler *errhandler)
{
    return set_handler(win, OBJECT_WINDOW, errhandler);
}

status api_win_get_errhandler(struct window *win, struct errhandler **errhandler)
{
    return get_handler(win, errhandler);
}

status api_win_call_errhandler(struct window *win, int errorcode)
{
    return call_handler(win, errorcode);
}

status api_file_create_errhandler(struct error_callback file_errhandler_fn, struct errhandler **errhandler)
{
    return create_handler(OBJECT_FILE, file_errhandler_fn, errhandler);
}

status api_file_set_errhandler(struct file *file, struct errhandler *errhandler)
{
    return set_handler(file, OBJECT_FILE, errhandler);
}

status api_file_get_errhandler(struct file *file, struct errhandler **errhandler)
{
    return get_handler(file, errhandler);
}

status api_file_call_errhandler(struct file *fh, int errorcode)
{
    return call_handler(fh, errorcode);
}

status api_session_create_errhandler(struct error_callback session_errhandler_fn,
                                     struct errhandler **errhandler)
{
    return create_handler(OBJECT_SESSION, session_errhandler_fn, errhandler);
}

status api_session_set_errhandler(struct session *session, struct errhandler *errhandler)
{
    return set_handler(session, OBJECT_SESSION, errhandler);
}

status api_session_get_errhandler(struct session *session, struct errhandler **errhandler)
{
    return get_handler(session, errhandler);
}

status api_session_call_errhandler(struct session *session, int errorcode)
{
    return call_handler(session, errorcode);
}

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
