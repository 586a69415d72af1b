// Which processes have died. Only a job with the setting fault_tolerance has any, and only the launcher
// declares one, so no process is ever believed dead while it still takes part.
//
// Each daemon keeps one log in memory that its ranks read. It only grows, and it covers the job, the jobs
// that it spawned, and its parents. Any thread may read it, with no lock.
#pragma once

#include "boot/boot.h"

#include <stdatomic.h>

enum { DEATHS_MAX = 1 << 22 };

struct death_log {
    atomic_int count;
    process_id entries[DEATHS_MAX];
};
INTERNAL const struct death_log *_Atomic death_log; // NULL until the daemon has sent it

// An entry with this rank records no death: it says that the job's ranks have begun to exit normally.
enum { JOB_FINISHES = -1 };

static inline int deaths_count(void)
{
    const struct death_log *log = atomic_load_explicit(&death_log, memory_order_acquire);
    return log ? atomic_load_explicit(&log->count, memory_order_acquire) : 0;
}

static inline process_id deaths_at(int index)
{
    return death_log->entries[index];
}

// Whether the process is among the first `count` entries.
bool deaths_include(int count, process_id process);

static inline bool process_is_dead(process_id process)
{
    return deaths_include(deaths_count(), process);
}

// MPIX_ERR_PROC_FAILED, with a message that names the process.
COLD status death_error(process_id process);

// For a process that can no longer be reached: sleeps until the launcher says why, for some seconds at most.
// True if the process is dead.
COLD bool deaths_await_verdict(process_id process);

static inline bool status_is_of_recovery(status result)
{
    return status_code(result) == MPIX_ERR_PROC_FAILED || status_code(result) == MPIX_ERR_REVOKED ||
           status_code(result) == MPIX_ERR_PROC_FAILED_PENDING;
}
