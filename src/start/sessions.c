// Opening and closing sessions.
#include "api/calls.h"
#include "api/env/init.h"
#include "boot/late.h"
#include "comm/hints.h"
#include "comm/session.h"
#include "start/library.h"

static void destroy(struct object *object)
{
    struct session *session = (struct session *)object;
    if (session->bsend_pool)
        session->bsend_pool->destroy(session->bsend_pool);
    errhandler_assign(&session->errhandler, NULL);
    info_free(session->hints);
}

status api_session_init(struct info *info, struct errhandler *errhandler, struct session **session)
{
    if (!errhandler)
        errhandler = &builtin_errhandlers[initial_errhandler()->object.id];
    TRY(errhandler_check(errhandler, OBJECT_SESSION));
    // Libraries open sessions without knowing of each other's threads, so the default is the safe level.
    int level = thread_level_in(info);
    if (level < 0)
        level = MPI_THREAD_MULTIPLE;
    TRY(boot_start_locally());
    TRY(library_open(level));
    struct session *made = object_new(OBJECT_SESSION, sizeof *made, destroy);
    errhandler_assign(&made->errhandler, errhandler);
    made->hints = info_new();
    info_set(made->hints, "thread_level", thread_level_name(level));
    hints_offer_memory_kinds(made->hints, info_get(info, MEMORY_KINDS_KEY) ? info : &info_env);
    *session = made;
    return OK;
}

// There is no barrier, because other ranks may have no session.
status api_session_finalize(struct session **session)
{
    object_drop_handle(&(*session)->object);
    *session = NULL;
    library_close(false);
    return OK;
}
