#include "shmem/call_scope.h"

#include "api/entry.h"
#include "base/memory.h"
#include "profile/measurement.h"
#include "shmem/state.h"

void shmem_raise(status error)
{
    engine_hold(EVERY_WORKER);
    struct errhandler *fatal = &builtin_errhandlers[ERRHANDLER_ERRORS_ARE_FATAL];
    api_raise(raise_through(fatal, OBJECT_COMM, error), NULL, OBJECT_COMM);
    abort();
}

void scope_begin(struct call_scope *scope, struct entry entry)
{
    scope_set_name(entry);
    engine_enter(MAIN_WORKER);
    scope->measurement = NULL;
    if (unlikely(shmem.stage != SHMEM_RUNS))
        shmem_raise(fail(MPI_ERR_OTHER, "it was called %s",
                         shmem.stage == SHMEM_UNUSED ? "before shmem_init" : "after shmem_finalize"));
}

void scope_end(struct call_scope *scope)
{
    if (unlikely(scope->measurement)) {
        measurement_end(scope->measurement);
        free(scope->measurement);
    }
    engine_unlock();
}

void require_running(struct entry entry)
{
    if (unlikely(shmem.stage != SHMEM_RUNS)) {
        ENTER(entry);
    }
}

static bool begin_record(struct call_scope *scope, struct comm *comm, enum slice_kind kind)
{
    if (likely(!job.profile))
        return false;
    scope->measurement = allocate(sizeof *scope->measurement);
    measurement_begin(scope->measurement, comm, kind);
    return true;
}

void scope_record(struct call_scope *scope, bool only_tests)
{
    begin_record(scope, shmem.world, only_tests ? SLICE_POLL : SLICE_CALL);
}

void scope_record_all(struct call_scope *scope, struct comm *comm, size_t bytes)
{
    if (!begin_record(scope, comm, SLICE_CALL))
        return;
    measurement_await_all(scope->measurement);
    if (bytes > 0)
        measurement_move(scope->measurement, DATA_COLLECTIVE, (int64_t)bytes);
}

void scope_record_access(struct call_scope *scope, int pe, size_t bytes)
{
    if (begin_record(scope, shmem.world, SLICE_CALL))
        measurement_send(scope->measurement, DATA_ONE_SIDED, pe, (int64_t)bytes);
}

void scope_await(struct call_scope *scope, int pe)
{
    if (scope->measurement)
        measurement_await(scope->measurement, pe);
}
