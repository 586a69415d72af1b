#include "comm/errhandler.h"

#include "comm/comm.h"
#include "comm/error_codes.h"
#include "engine/engine.h"

enum { REPORT_BYTES = 2048 };

#define BUILTIN(id) [id] = {.object = PREDEFINED_OBJECT(OBJECT_ERRHANDLER, id)}
struct errhandler builtin_errhandlers[ERRHANDLER_COUNT_ALL] = {BUILTIN(ERRHANDLER_ERRORS_ARE_FATAL),
                                                               BUILTIN(ERRHANDLER_ERRORS_ABORT),
                                                               BUILTIN(ERRHANDLER_ERRORS_RETURN)};

struct errhandler *default_file_errhandler = &builtin_errhandlers[ERRHANDLER_ERRORS_RETURN];
struct errhandler unset_errhandler = {.object =
                                          PREDEFINED_OBJECT(OBJECT_ERRHANDLER, ERRHANDLER_ERRORS_ARE_FATAL)};
struct errhandler *initial_errhandler = &unset_errhandler;
enum following unset_handlers_follow;
struct comm *default_error_owner = &comm_world;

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

status errhandler_check(const struct errhandler *handler, enum object_kind kind)
{
    if (!handler)
        return fail(MPI_ERR_ERRHANDLER, "the error handler is MPI_ERRHANDLER_NULL");
    if (!object_is_predefined(&handler->object) && handler->target != kind)
        return fail(MPI_ERR_ERRHANDLER, "the error handler is for %s, not for %s",
                    kind_plural(handler->target), kind_plural(kind));
    return OK;
}

static bool ends_the_job(const struct errhandler *handler)
{
    return object_is_predefined(&handler->object) && handler->object.id != ERRHANDLER_ERRORS_RETURN;
}

static bool follows_world(struct object *owner, int class)
{
    bool is_argument = class == MPI_ERR_ARG || class == MPI_ERR_KEYVAL;
    return *errhandler_of(owner) == &unset_errhandler && !ends_the_job(comm_world.errhandler) &&
           (unset_handlers_follow == FOLLOW_ALWAYS ||
            (unset_handlers_follow == FOLLOW_FOR_ARGUMENTS && is_argument));
}

bool errhandler_is_fatal(struct object *owner)
{
    return ends_the_job(*errhandler_of(owner)) && !follows_world(owner, MPI_ERR_OTHER);
}

static void write_report(status error, const char *ending, char report[REPORT_BYTES])
{
    char description[REPORT_BYTES / 2];
    error_describe(error, description, sizeof description);
    snprintf(report, REPORT_BYTES, "%s failed with %s%s", current_call.name, description, ending);
}

static _Noreturn void end_the_job(status error)
{
    char report[REPORT_BYTES];
    write_report(error, "", report);
    if (error_class_of(status_cause(error)) == MPI_ERR_PROC_ABORTED)
        boot_abort_after_loss(report);
    boot_abort(1, report);
}

void errhandler_run(const struct errhandler *handler, struct object *owner, status error)
{
    if (ends_the_job(handler))
        end_the_job(error);
    if (handler->user.invoke)
        handler->user.invoke(handler->user.function, owner, status_code(error));
}

void errhandler_run_for(struct object *owner, status error)
{
    if (follows_world(owner, error_class_of(status_code(error)))) {
        char report[REPORT_BYTES];
        write_report(error, "; no error handler was set on its object, so that of MPI_COMM_WORLD is used",
                     report);
        if (unset_handlers_follow != FOLLOW_ALWAYS)
            boot_warn_once(report);
        owner = &comm_world.object;
    }
    errhandler_run(*errhandler_of(owner), owner, error);
}
