#include "api/entry.h"

#include "api/tools/tools.h"
#include "boot/deaths.h"
#include "comm/comm.h"
#include "comm/error_codes.h"

static THREAD_LOCAL struct errhandler *given_handler;

status api_refuse_closed(void)
{
    if (world_stage == WORLD_FINALIZED)
        return fail(MPI_ERR_OTHER, "it was called after MPI_Finalize");
    return fail(MPI_ERR_OTHER, "it was called before MPI_Init, and no MPI session is open");
}

status raise_through(struct errhandler *handler, enum object_kind kind, status result)
{
    if (result && errhandler_suits(handler, kind))
        given_handler = handler;
    return result;
}

static void run_handler(status error, struct object *owner, int kind)
{
    struct errhandler *given = given_handler;
    given_handler = NULL;
    if (given)
        errhandler_run(given, NULL, error);
    else if (api_gate != GATE_CLOSED && (owner || kind == OBJECT_FILE))
        errhandler_run_for(owner, error);
    else if (world_stage == WORLD_IN_USE)
        errhandler_run(default_error_owner->errhandler, &default_error_owner->object, error);
    else
        errhandler_run(initial_errhandler(), NULL, error);
}

static bool is_never_over(UNUSED void *subject)
{
    return false;
}

int api_raise(status error, struct object *owner, int kind)
{
    struct object *held = current_call.error_owner;
    current_call.error_owner = NULL;
    error_remember(error);
    // After a failure or revocation, calls fail without making progress. Without this poll, a program that
    // repeats one would never hear of a revocation.
    if (status_is_of_recovery(status_cause(error)))
        engine_poll(&(struct wait){.is_over = is_never_over});
    event_raise(EVENT_ERROR_RAISED, error_class_of(status_code(error)), status_code(error));
    run_handler(error, held ? held : owner, kind);
    if (held)
        object_release(held);
    return status_code(error);
}
