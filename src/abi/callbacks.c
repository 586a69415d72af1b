#include "abi/callbacks.h"

#include "abi/call.h"
#include "abi/convert.h"

// The standard ABI's MPI_COMM_DUP_FN and its kin. In the other ABIs they are real functions.
enum { DUP_FUNCTION = 1 };

THREAD_LOCAL const struct other_callback *other_callbacks;

user_function choose_invoke(user_function function, user_function c_invoke)
{
    for (const struct other_callback *other = other_callbacks; other && other->invoke; other++)
        if (other->function == function && other->c_invoke == c_invoke)
            return other->invoke;
    return c_invoke;
}

static handle c_handle(const void *object)
{
    return (handle)handle_of(IN_C, ((const struct object *)object)->kind, object);
}

status invoke_c_copy(user_function function, struct object *owner, struct keyval *keyval,
                     intptr_t extra_state, const struct attribute_value *value, struct attribute_value *copy,
                     bool *keep)
{
    void *old = attribute_to_c(value), *new = old;
    int flag = function != NULL, code = 0;
    if ((uintptr_t)function > DUP_FUNCTION) {
        handle owner_handle = c_handle(owner);
        int key = (int)c_handle(keyval);
        struct call outer = callback_begin();
        flag = 0;
        code = ((int (*)(handle, int, void *, void *, void *, int *))function)(
            owner_handle, key, (void *)extra_state, old, &new, &flag);
        callback_end(outer);
    }
    // C sees a Fortran attribute as a pointer into the old attribute. If the callback returned that pointer,
    // copy the value, since the pointer would dangle once the old attribute is deleted.
    *copy = new == old ? *value : (struct attribute_value){.form = ATTRIBUTE_POINTER, .pointer = new};
    *keep = flag;
    return status_from_abi(code);
}

status invoke_c_delete(user_function function, struct object *owner, struct keyval *keyval,
                       intptr_t extra_state, const struct attribute_value *value)
{
    if (!function)
        return OK;
    handle owner_handle = c_handle(owner);
    int key = (int)c_handle(keyval);
    void *old = attribute_to_c(value);
    struct call outer = callback_begin();
    int code = ((int (*)(handle, int, void *, void *))function)(owner_handle, key, old, (void *)extra_state);
    callback_end(outer);
    return status_from_abi(code);
}

static void reduce(user_function function, const void *in, void *inout, void *count, struct datatype *type)
{
    handle type_handle = c_handle(type);
    hold_handle(type);
    struct call outer = callback_begin();
    ((void (*)(const void *, void *, void *, handle *))function)(in, inout, count, &type_handle);
    callback_end(outer);
    release_handle(type);
}

void invoke_c_reduce(user_function function, const void *in, void *inout, int64_t count,
                     struct datatype *type)
{
    reduce(function, in, inout, &(int){(int)count}, type);
}

void invoke_c_reduce_large(user_function function, const void *in, void *inout, int64_t count,
                           struct datatype *type)
{
    reduce(function, in, inout, &count, type);
}

// Open MPI passes a message after the code, and some handlers read it.
static void handle_error(user_function function, enum object_kind kind, struct object *owner, int code)
{
    intptr_t wide = handle_of(IN_C, kind, owner);
    handle usual = (handle)wide;
    code = error_to_abi(code);
    hold_handle(owner);
    struct call outer = callback_begin();
    ((void (*)(void *, int *, ...))function)(kind == OBJECT_FILE ? (void *)&wide : &usual, &code, outer.name,
                                             NULL);
    callback_end(outer);
    release_handle(owner);
    code_for_program = code;
}
DEFINE_ERROR_INVOKES(invoke_c)

status invoke_c_query(user_function function, intptr_t extra_state, struct message_status *message_status)
{
    if (!function)
        return OK;
    struct abi_status given = {0};
    status_write(&given, message_status);
    struct call outer = callback_begin();
    int code = ((int (*)(void *, struct abi_status *))function)((void *)extra_state, &given);
    callback_end(outer);
    *message_status = status_read(&given);
    return status_from_abi(code);
}

status invoke_c_free(user_function function, intptr_t extra_state)
{
    if (!function)
        return OK;
    struct call outer = callback_begin();
    int code = ((int (*)(void *))function)((void *)extra_state);
    callback_end(outer);
    return status_from_abi(code);
}

status invoke_c_cancel(user_function function, intptr_t extra_state, bool complete)
{
    if (!function)
        return OK;
    struct call outer = callback_begin();
    int code = ((int (*)(void *, int))function)((void *)extra_state, complete);
    callback_end(outer);
    return status_from_abi(code);
}

// An int argument is the low half of the same register, so this serves the classic form too.
status invoke_c_conversion_large(user_function function, void *user_buffer, struct datatype *type,
                                 int64_t count, void *file_buffer, int64_t position, intptr_t extra_state)
{
    handle type_handle = c_handle(type);
    hold_handle(type);
    struct call outer = callback_begin();
    int code = ((int (*)(void *, handle, int64_t, void *, int64_t, void *))function)(
        user_buffer, type_handle, count, file_buffer, position, (void *)extra_state);
    callback_end(outer);
    release_handle(type);
    return status_from_abi(code);
}

status invoke_c_conversion(user_function function, void *user_buffer, struct datatype *type, int64_t count,
                           void *file_buffer, int64_t position, intptr_t extra_state)
{
    if (count > INT32_MAX)
        return fail(MPI_ERR_VALUE_TOO_LARGE,
                    "the conversion function takes an int; use MPI_Register_datarep_c");
    return invoke_c_conversion_large(function, user_buffer, type, count, file_buffer, position, extra_state);
}

status invoke_c_extent(user_function function, struct datatype *type, int64_t *extent, intptr_t extra_state)
{
    handle type_handle = c_handle(type);
    struct call outer = callback_begin();
    int code = ((int (*)(handle, int64_t *, void *))function)(type_handle, extent, (void *)extra_state);
    callback_end(outer);
    return status_from_abi(code);
}

void invoke_c_event(user_function function, void *instance, void *registration, int safety,
                    intptr_t user_data)
{
    struct call outer = callback_begin();
    ((void (*)(void *, void *, int, void *))function)(instance, registration, cb_safety_to_abi(safety),
                                                      (void *)user_data);
    callback_end(outer);
}

void invoke_c_event_free(user_function function, void *registration, int safety, intptr_t user_data)
{
    struct call outer = callback_begin();
    ((void (*)(void *, int, void *))function)(registration, cb_safety_to_abi(safety), (void *)user_data);
    callback_end(outer);
}

void invoke_c_event_dropped(user_function function, int64_t count, void *registration, int source_index,
                            int safety, intptr_t user_data)
{
    struct call outer = callback_begin();
    ((void (*)(int64_t, void *, int, int, void *))function)(count, registration, source_index,
                                                            cb_safety_to_abi(safety), (void *)user_data);
    callback_end(outer);
}
