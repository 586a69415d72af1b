#include "abi/call.h"

#include "abi/convert.h"
#include "boot/deaths.h"

THREAD_LOCAL int code_for_program;

bool call_enter(const char *name, void *caller, worker_set needed)
{
    return call_enter_inline(name, caller, needed);
}

void call_enter_any_time(const char *name, void *caller)
{
    call_begin(name, caller);
    engine_enter(EVERY_WORKER);
}

static int report(status result, void *owner, enum object_kind kind)
{
    if (likely(!result))
        return 0;
    engine_hold(EVERY_WORKER);
    code_for_program = error_to_abi(status_code(result));
    // After a dead rank, the handler is given the cause in place of MPI_ERR_IN_STATUS: see errhandler_run.
    int cause = status_cause(result);
    api_raise(result, owner, kind);
    if (status_is_of_recovery(cause) && code_for_program == error_to_abi(cause))
        return error_to_abi(status_code(result));
    return code_for_program;
}

int call_leave(status result, void *owner, enum object_kind kind)
{
    int code = report(result, owner, kind);
    engine_unlock();
    return code;
}

// The tool interface has its own classes, for what the bindings reject too.
int call_leave_tool(status result)
{
    engine_unlock();
    int code = status_code(result);
    return error_to_abi(code == MPI_ERR_ARG || code == MPI_ERR_INFO ? MPI_T_ERR_INVALID : code);
}

int call_leave_unlocked(status result)
{
    if (!result)
        return 0;
    engine_enter(EVERY_WORKER);
    return call_leave(result, NULL, OBJECT_COMM);
}

int call_refuse(enum object_kind kind)
{
    engine_enter(EVERY_WORKER);
    return call_leave(api_refuse_closed(), NULL, kind);
}

int call_unsupported(const char *name, void *caller, enum object_kind kind, intptr_t owner,
                     const char *lacking)
{
    call_enter_any_time(name, caller);
    status error = fail(MPI_ERR_UNSUPPORTED_OPERATION, "Dunlin does not have %s", lacking);
    return call_leave(error, object_of(IN_C, kind, owner), kind);
}

status explain_null_argument(const char *parameter)
{
    return fail(MPI_ERR_ARG, "the argument '%s' is a null pointer", parameter);
}

status explain_ignored_status(void)
{
    return fail(MPI_ERR_ARG, "this call needs a real status, and not MPI_STATUS_IGNORE");
}
