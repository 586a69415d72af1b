#include "comm/errhandler.h"

#include "base/memory.h"
#include "base/settings.h"
#include "boot/deaths.h"
#include "comm/comm.h"
#include "comm/error_codes.h"
#include "engine/backtrace.h"
#include "engine/engine.h"

enum { REPORT_BYTES = 2048 };

#define BUILTIN(id) [id] = {.object = PREDEFINED_OBJECT(OBJECT_ERRHANDLER, id)}
struct errhandler builtin_errhandlers[ERRHANDLER_COUNT_ALL] = {BUILTIN(ERRHANDLER_ERRORS_ARE_FATAL),
                                                               BUILTIN(ERRHANDLER_ERRORS_ABORT),
                                                               BUILTIN(ERRHANDLER_ERRORS_RETURN)};

struct errhandler *default_file_errhandler = &builtin_errhandlers[ERRHANDLER_ERRORS_RETURN];
struct errhandler unset_errhandler = {.object =
                                          PREDEFINED_OBJECT(OBJECT_ERRHANDLER, ERRHANDLER_ERRORS_ARE_FATAL)};
bool unset_handlers_follow;
struct comm *default_error_owner = &comm_world;

struct errhandler *initial_errhandler(void)
{
    const char *name = settings_load() ? "" : settings.initial_errhandler;
    if (strcmp(name, "mpi_errors_return") == 0)
        return &builtin_errhandlers[ERRHANDLER_ERRORS_RETURN];
    if (strcmp(name, "mpi_errors_abort") == 0)
        return &builtin_errhandlers[ERRHANDLER_ERRORS_ABORT];
    return &unset_errhandler;
}

const char *kind_plural(enum object_kind kind)
{
    static const char *const plurals[OBJECT_KINDS] = {[OBJECT_COMM] = "communicators",
                                                      [OBJECT_DATATYPE] = "datatypes",
                                                      [OBJECT_SESSION] = "sessions",
                                                      [OBJECT_WINDOW] = "windows",
                                                      [OBJECT_FILE] = "files"};
    return plurals[kind];
}

void errhandler_assign(struct errhandler **slot, struct errhandler *handler)
{
    if (handler)
        object_retain(&handler->object);
    if (*slot)
        object_release(&(*slot)->object);
    *slot = handler;
}

bool errhandler_suits(const struct errhandler *handler, enum object_kind kind)
{
    return handler && (object_is_predefined(&handler->object) || handler->target == kind);
}

status errhandler_check(const struct errhandler *handler, enum object_kind kind)
{
    if (!handler)
        return fail(MPI_ERR_ERRHANDLER, "the error handler is MPI_ERRHANDLER_NULL");
    if (!errhandler_suits(handler, kind))
        return fail(MPI_ERR_ERRHANDLER, "the error handler is for %s, not for %s",
                    kind_plural(handler->target), kind_plural(kind));
    return OK;
}

static bool ends_the_job(const struct errhandler *handler)
{
    return object_is_predefined(&handler->object) && handler->object.id != ERRHANDLER_ERRORS_RETURN;
}

static bool follows_world(struct object *owner)
{
    return unset_handlers_follow && *errhandler_of(owner) == &unset_errhandler &&
           !ends_the_job(comm_world.errhandler);
}

bool errhandler_is_fatal(struct object *owner)
{
    return ends_the_job(*errhandler_of(owner)) && !follows_world(owner);
}

static _Noreturn void end_the_job(status error)
{
    char description[REPORT_BYTES / 2], report[REPORT_BYTES];
    error_describe(error, description, sizeof description);
    SCOPED char *line = backtrace_call_line("called");
    snprintf(report, sizeof report, "%s failed with %s%s", current_call.name, description, line);
    if (error_class_of(status_cause(error)) == MPI_ERR_PROC_ABORTED ||
        status_is_of_recovery(status_cause(error)))
        boot_abort_after_loss(report);
    boot_abort(1, report);
}

void errhandler_run(const struct errhandler *handler, struct object *owner, status error)
{
    if (ends_the_job(handler))
        end_the_job(error);
    // Handlers that recover look for the failure's own class, also after a call that completes several
    // requests.
    bool is_failure = status_code(error) == MPI_ERR_IN_STATUS && status_is_of_recovery(status_cause(error));
    if (handler->user.invoke)
        handler->user.invoke(handler->user.function, owner,
                             is_failure ? status_cause(error) : status_code(error));
}

void errhandler_run_for(struct object *owner, status error)
{
    if (follows_world(owner))
        owner = &comm_world.object;
    errhandler_run(*errhandler_of(owner), owner, error);
}
