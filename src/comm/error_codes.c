#include "comm/error_codes.h"

#include "base/map.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

#define CLASS(class, meaning)                                                                                \
    {                                                                                                        \
        class, #class, meaning                                                                               \
    }
static const struct error_class {
    int class;
    const char *name, *meaning;
} classes[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid reduction operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "an error of no other class"),
    CLASS(MPI_ERR_INTERN, "a fault in the library"),
    CLASS(MPI_ERR_PENDING, "the request is still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the errors are in the statuses"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "a data conversion callback failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "the data representation is already registered"),
    CLASS(MPI_ERR_FILE_EXISTS, "the file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "the file is in use"),
    CLASS(MPI_ERR_FILE, "invalid file handle"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "the ranks of a collective call disagree"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "the memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside the window"),
    CLASS(MPI_ERR_RMA_SHARED, "the memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong synchronisation of a window"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be started"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong flavour of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "another process was lost"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "a value does not fit its argument"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "wrong use of the ABI"),
    CLASS(MPIX_ERR_PROC_FAILED, "a process has failed"),
    CLASS(MPIX_ERR_PROC_FAILED_PENDING, "a process that might have sent the message has failed"),
    CLASS(MPIX_ERR_REVOKED, "the communicator has been revoked"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot be initialised"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not initialised"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid use of the tool interface"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid tool session"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid tool handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "no such name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no tool handle is left"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no tool session is left"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable can never be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written or reset"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "the last predefined error code"),
};

// An error class or code that the program added. For a class, `class` is its own number.
struct added_code {
    int class;
    int code_count; // of a class
    char *string;
};
static struct map added_codes;
struct attribute_value last_used_code = {ATTRIBUTE_INT, .integer = MPI_ERR_LASTCODE};

// Newest first.
static THREAD_LOCAL status recent_errors[8];

static const struct error_class *find_class(int code)
{
    for (size_t i = 0; i < LENGTH(classes); i++)
        if (classes[i].class == code)
            return &classes[i];
    return NULL;
}

static struct added_code *find_added(int code)
{
    return map_get(&added_codes, (uint64_t)code);
}

int error_class_of(int code)
{
    const struct added_code *added = find_added(code);
    return added ? added->class : find_class(code) ? code : -1;
}

void error_describe(status error, char *text, size_t room)
{
    int code = status_code(error);
    const char *cause = status_message(error);
    const struct error_class *class = find_class(code);
    const struct added_code *added = find_added(code);
    if (class)
        snprintf(text, room, "%s: %s", class->name, *cause ? cause : class->meaning);
    else if (added && added->string)
        snprintf(text, room, "error code %d (%s)%s%s", code, added->string, *cause ? ": " : "", cause);
    else
        snprintf(text, room, "error code %d%s%s", code, *cause ? ": " : "", cause);
}

void error_remember(status error)
{
    size_t replaced = 0;
    while (replaced + 1 < LENGTH(recent_errors) && status_code(recent_errors[replaced]) != status_code(error))
        replaced++;
    memmove(recent_errors + 1, recent_errors, replaced * sizeof error);
    recent_errors[0] = error;
}

void error_string(int code, char text[MPI_MAX_ERROR_STRING])
{
    const struct added_code *added = find_added(code);
    status latest = code;
    for (size_t i = 0; i < LENGTH(recent_errors); i++)
        if (status_code(recent_errors[i]) == code)
            latest = recent_errors[i];
    if (added)
        snprintf(text, MPI_MAX_ERROR_STRING, "%s", added->string ? added->string : "");
    else
        error_describe(latest, text, MPI_MAX_ERROR_STRING);
}

static int add_code(int class)
{
    int code = ++last_used_code.integer;
    map_put(&added_codes, (uint64_t)code,
            duplicate(&(struct added_code){.class = class}, sizeof(struct added_code)));
    return code;
}

int error_add_class(void)
{
    return add_code(last_used_code.integer + 1);
}

status error_add_code(int class, int *code)
{
    if (class <= MPI_SUCCESS || error_class_of(class) != class)
        return fail(MPI_ERR_ARG, "%d is not an error class", class);
    struct added_code *added_class = find_added(class);
    if (added_class)
        added_class->code_count++;
    *code = add_code(class);
    return OK;
}

status error_remove(int code, bool is_class)
{
    const char *what = is_class ? "class" : "code";
    struct added_code *added = find_added(code);
    if (!added || (added->class == code) != is_class)
        return fail(MPI_ERR_ARG, "%d is not an error %s that the program added", code, what);
    if (added->code_count > 0 || added->string)
        return fail(MPI_ERR_ARG, "error %s %d still has %s", what, code,
                    added->string ? "a string" : "codes");
    struct added_code *added_class = find_added(added->class);
    if (added_class)
        added_class->code_count--;
    free(map_remove(&added_codes, (uint64_t)code));
    while (last_used_code.integer > MPI_ERR_LASTCODE && !find_added(last_used_code.integer))
        last_used_code.integer--;
    return OK;
}

status error_set_string(int code, const char *string)
{
    struct added_code *added = find_added(code);
    if (!added)
        return fail(MPI_ERR_ARG, "%d is not an error code or class that the program added", code);
    if (!string && !added->string)
        return fail(MPI_ERR_ARG, "error code %d has no string", code);
    if (string && strlen(string) >= MPI_MAX_ERROR_STRING)
        return fail(MPI_ERR_ARG, "the string has %zu characters, and the limit is %d", strlen(string),
                    MPI_MAX_ERROR_STRING - 1);
    free(added->string);
    added->string = string ? duplicate_string(string) : NULL;
    return OK;
}
