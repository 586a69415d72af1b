// A routine's stay in the core: its lock, its record in a profile, and its errors.
#pragma once

#include "comm/comm.h"
#include "shmem/calls.h"

struct visit {
    struct measurement *measurement; // NULL unless the call is being profiled
};

static inline void visit_name(struct entry entry)
{
    current_call.name = entry.routine->name;
    current_call.return_address = entry.caller;
}

// Holds the main worker until the end of the block.
#define ENTER(entry)                                                                                         \
    struct visit visit __attribute__((cleanup(visit_end)));                                                  \
    visit_begin(&visit, entry)
void visit_begin(struct visit *visit, struct entry entry);
void visit_end(struct visit *visit);

// For a call that takes no lock.
void require_running(struct entry entry);

// Each begins the call's record, if there is a profile. The second is for a call that needs every member.
void visit_record(struct visit *visit, bool only_tests);
void visit_record_all(struct visit *visit, struct comm *comm, size_t bytes);
void visit_record_access(struct visit *visit, int pe, size_t bytes);

// Puts the call's time down to that PE.
void visit_await(struct visit *visit, int pe);

// OpenSHMEM has no error handlers, so an error ends the job.
_Noreturn COLD void shmem_raise(status error);
#define refuse(...) shmem_raise(fail(MPI_ERR_ARG, __VA_ARGS__))

static inline void must(status result)
{
    if (unlikely(result))
        shmem_raise(result);
}
