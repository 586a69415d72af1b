#include "fortran/callbacks.h"

#include "fortran/convert.h"

typedef void seven_arguments(void *, void *, void *, void *, void *, void *, void *);

// Every argument is an address, and the calling convention lets a procedure ignore the extra ones.
static void run(user_function function, void *const arguments[7])
{
    struct call outer = callback_begin();
    ((seven_arguments *)function)(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                                  arguments[5], arguments[6]);
    callback_end(outer);
}
#define RUN(function, ...) run(function, (void *[7]){__VA_ARGS__})

static int fortran_handle(const void *object)
{
    return (int)handle_of(IN_FORTRAN, ((const struct object *)object)->kind, object);
}

status invoke_fortran_copy(user_function function, struct object *owner, struct keyval *keyval,
                           intptr_t extra_state, const struct attribute_value *value,
                           struct attribute_value *copy, bool *keep)
{
    int owner_handle = fortran_handle(owner), key = fortran_handle(keyval), flag = 0, code = 0;
    intptr_t old = attribute_to_fortran(value), new = 0;
    RUN(function, &owner_handle, &key, &extra_state, &old, &new, &flag, &code);
    // An attribute that C stored as a pointer keeps that form if the procedure copies it unchanged.
    *copy = new == old ? *value : (struct attribute_value){.form = ATTRIBUTE_ADDRESS, .address = new};
    *keep = flag;
    return status_from_abi(code);
}

status invoke_fortran_int_copy(user_function function, struct object *owner, struct keyval *keyval,
                               intptr_t extra_state, const struct attribute_value *value,
                               struct attribute_value *copy, bool *keep)
{
    status result = invoke_fortran_copy(function, owner, keyval, extra_state, value, copy, keep);
    int new = (int)attribute_to_fortran(copy);
    *copy = new == (int)attribute_to_fortran(value)
                ? *value
                : (struct attribute_value){.form = ATTRIBUTE_INT, .integer = new};
    return result;
}

status invoke_fortran_delete(user_function function, struct object *owner, struct keyval *keyval,
                             intptr_t extra_state, const struct attribute_value *value)
{
    int owner_handle = fortran_handle(owner), key = fortran_handle(keyval), code = 0;
    intptr_t old = attribute_to_fortran(value);
    RUN(function, &owner_handle, &key, &old, &extra_state, &code);
    return status_from_abi(code);
}

void invoke_fortran_reduce(user_function function, const void *in, void *inout, int64_t count,
                           struct datatype *type)
{
    int type_handle = fortran_handle(type);
    hold_handle(type);
    RUN(function, (void *)in, inout, &count, &type_handle);
    release_handle(type);
}

static void handle_error(user_function function, enum object_kind kind, struct object *owner, int code)
{
    int owner_handle = (int)handle_of(IN_FORTRAN, kind, owner);
    code = error_to_abi(code);
    hold_handle(owner);
    RUN(function, &owner_handle, &code);
    release_handle(owner);
    code_for_program = code;
}
DEFINE_ERROR_INVOKES(invoke_fortran)

// A generalized request's state is the address of the program's variable.
status invoke_fortran_query(user_function function, intptr_t extra_state,
                            struct message_status *message_status)
{
    struct abi_status given = {0};
    int code = 0;
    status_write(&given, message_status);
    RUN(function, (void *)extra_state, &given, &code);
    *message_status = status_read(&given);
    return status_from_abi(code);
}

status invoke_fortran_free(user_function function, intptr_t extra_state)
{
    int code = 0;
    RUN(function, (void *)extra_state, &code);
    return status_from_abi(code);
}

status invoke_fortran_cancel(user_function function, intptr_t extra_state, bool complete)
{
    int logical = complete, code = 0;
    RUN(function, (void *)extra_state, &logical, &code);
    return status_from_abi(code);
}

status invoke_fortran_conversion(user_function function, void *user_buffer, struct datatype *type,
                                 int64_t count, void *file_buffer, int64_t position, intptr_t extra_state)
{
    int type_handle = fortran_handle(type), code = 0;
    hold_handle(type);
    RUN(function, user_buffer, &type_handle, &count, file_buffer, &position, &extra_state, &code);
    release_handle(type);
    return status_from_abi(code);
}

status invoke_fortran_extent(user_function function, struct datatype *type, int64_t *extent,
                             intptr_t extra_state)
{
    int type_handle = fortran_handle(type), code = 0;
    RUN(function, &type_handle, extent, &extra_state, &code);
    return status_from_abi(code);
}

// MPI_CONVERSION_FN_NULL is recognised by its address, so it is defined here and has no stub. A program that
// is not position-independent has a different address for each of its names.
static void convert_nothing(void)
{
}

#define EACH_NULL_CONVERSION(X)                                                                              \
    X(mpi_conversion_fn_null_)                                                                               \
    X(mpi_conversion_fn_null_c_)                                                                             \
    X(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null)                                                        \
    X(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c)
#define DEFINE_NULL_CONVERSION(name) EXPORT_ALIAS(name, convert_nothing);
#define LIST_NULL_CONVERSION(name) name,
EACH_NULL_CONVERSION(DEFINE_NULL_CONVERSION)

user_function conversion_from_fortran(user_function function)
{
    static const user_function nulls[] = {EACH_NULL_CONVERSION(LIST_NULL_CONVERSION)};
    for (size_t i = 0; i < LENGTH(nulls); i++)
        if (function == nulls[i])
            return NULL;
    return function;
}
