#include "shmem/visit.h"

#include "api/entry.h"
#include "base/memory.h"
#include "profile/recording.h"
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
    visit->recording = NULL;
    if (unlikely(shmem.stage != SHMEM_RUNS))
        shmem_raise(fail(MPI_ERR_OTHER, "it was called %s",
                         shmem.stage == SHMEM_UNUSED ? "before shmem_init" : "after shmem_finalize"));
}

void visit_end(struct visit *visit)
{
    if (unlikely(visit->recording)) {
        recording_end(visit->recording);
        free(visit->recording);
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
    if (likely(!job.ledger))
        return false;
    visit->recording = allocate(sizeof *visit->recording);
    recording_begin(visit->recording, comm, kind);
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
    recording_await_all(visit->recording);
    if (bytes > 0)
        recording_move(visit->recording, DATA_COLLECTIVE, (int64_t)bytes);
}

void visit_record_access(struct visit *visit, int pe, size_t bytes)
{
    if (begin_record(visit, shmem.world, SLICE_CALL))
        recording_send(visit->recording, DATA_ONE_SIDED, pe, (int64_t)bytes);
}

void visit_await(struct visit *visit, int pe)
{
    if (visit->recording)
        recording_await(visit->recording, pe);
}
