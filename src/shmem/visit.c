#include "shmem/visit.h"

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

void visit_begin(struct visit *visit, struct entry entry)
{
    visit_name(entry);
    engine_enter(MAIN_WORKER);
    visit->measurement = NULL;
    if (unlikely(shmem.stage != SHMEM_RUNS))
        shmem_raise(fail(MPI_ERR_OTHER, "it was called %s",
                         shmem.stage == SHMEM_UNUSED ? "before shmem_init" : "after shmem_finalize"));
}

void visit_end(struct visit *visit)
{
    if (unlikely(visit->measurement)) {
        measurement_end(visit->measurement);
        free(visit->measurement);
    }
    engine_unlock();
}

void require_running(struct entry entry)
{
    if (unlikely(shmem.stage != SHMEM_RUNS)) {
        ENTER(entry);
    }
}

static bool begin_record(struct visit *visit, struct comm *comm, enum slice_kind kind)
{
    if (likely(!job.profile))
        return false;
    visit->measurement = allocate(sizeof *visit->measurement);
    measurement_begin(visit->measurement, comm, kind);
    return true;
}

void visit_record(struct visit *visit, bool only_tests)
{
    begin_record(visit, shmem.world, only_tests ? SLICE_POLL : SLICE_CALL);
}

void visit_record_all(struct visit *visit, struct comm *comm, size_t bytes)
{
    if (!begin_record(visit, comm, SLICE_CALL))
        return;
    measurement_await_all(visit->measurement);
    if (bytes > 0)
        measurement_move(visit->measurement, DATA_COLLECTIVE, (int64_t)bytes);
}

void visit_record_access(struct visit *visit, int pe, size_t bytes)
{
    if (begin_record(visit, shmem.world, SLICE_CALL))
        measurement_send(visit->measurement, DATA_ONE_SIDED, pe, (int64_t)bytes);
}

void visit_await(struct visit *visit, int pe)
{
    if (visit->measurement)
        measurement_await(visit->measurement, pe);
}
