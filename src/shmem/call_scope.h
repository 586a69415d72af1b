// The scope of an OpenSHMEM call inside the core: its lock, its record in a profile, and its errors.
#pragma once

#include "comm/comm.h"
#include "shmem/calls.h"

struct call_scope {
    struct measurement *measurement; // NULL unless the call is being profiled
};

static inline void scope_set_name(struct entry entry)
{
    current_call.name = entry.routine->name;
    current_call.return_address = entry.caller;
}

// Holds the main worker until the end of the block.
#define ENTER(entry)                                                                                         \
    struct call_scope scope __attribute__((cleanup(scope_end)));                                             \
    scope_begin(&scope, entry)
void scope_begin(struct call_scope *scope, struct entry entry);
void scope_end(struct call_scope *scope);

// For a call that takes no lock.
void require_running(struct entry entry);

// Each begins the call's record, if there is a profile. With scope_record_all, it waits for all members.
void scope_record(struct call_scope *scope, bool only_tests);
void scope_record_all(struct call_scope *scope, struct comm *comm, size_t bytes);
void scope_record_access(struct call_scope *scope, int pe, size_t bytes);

// In the profile, counts the call's time as waiting for that PE.
void scope_await(struct call_scope *scope, int pe);

// OpenSHMEM has no error handlers, so an error ends the job.
_Noreturn COLD void shmem_raise(status error);
#define refuse(...) shmem_raise(fail(MPI_ERR_ARG, __VA_ARGS__))

static inline void must(status result)
{
    if (unlikely(result))
        shmem_raise(result);
}
