#include "boot/deaths.h"

#include "base/clock.h"
#include "base/map.h"

// The wait for another job's process is short: that job may have its own launcher, which tells us nothing.
static const int64_t PATIENCE_WITH_OWN_JOB = 40 * SECOND, PATIENCE_WITH_OTHERS = 3 * SECOND;

const struct death_log *_Atomic death_log;

bool deaths_include(int count, process_id process)
{
    while (count-- > 0)
        if (deaths_at(count) == process)
            return true;
    return false;
}

status death_error(process_id process)
{
    int rank = process_rank(process);
    if (process_job(process) != job.id)
        return fail(MPIX_ERR_PROC_FAILED, "rank %d of job %08x has failed", rank, process_job(process));
    return fail(MPIX_ERR_PROC_FAILED, "rank %d on %s has failed", rank, boot_host_name(job.host_of[rank]));
}

bool deaths_await_verdict(process_id process)
{
    static struct map awaited_in_vain; // by job
    uint32_t job_id = process_job(process);
    int64_t end = clock_now() + (job_id == job.id ? PATIENCE_WITH_OWN_JOB : PATIENCE_WITH_OTHERS);
    while (!process_is_dead(process)) {
        if (map_get(&awaited_in_vain, job_id) || process_is_dead(process_in_job(job_id, JOB_FINISHES)))
            return false;
        if (clock_now() > end)
            map_put(&awaited_in_vain, job_id, &awaited_in_vain);
        nanosleep(&(struct timespec){.tv_nsec = 50 * MICROSECOND}, NULL);
    }
    return true;
}
