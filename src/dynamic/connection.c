#include "dynamic/connection.h"

#include "coll/coll.h"
#include "dynamic/launcher.h"

static bool group_has_job(const struct group *group, uint32_t job_id)
{
    for (int rank = 0; rank < group->size; rank++)
        if (process_job(group_process(group, rank)) == job_id)
            return true;
    return false;
}

static bool is_connected_without(const struct comm *closing, uint32_t job_id)
{
    list_each(link, &comms_spanning_jobs) {
        const struct comm *comm = container_of(link, struct comm, in_spanning);
        if (comm != closing && comm != closing->local &&
            (group_has_job(comm->group, job_id) || group_has_job(comm->remote, job_id)))
            return true;
    }
    return false;
}

// `closing` is NULL for a new connection. A process without a launcher has spawned nothing.
static status tell_launcher(const struct group *group, const struct comm *closing)
{
    struct map seen = {0};
    status error = OK;
    for (int rank = 0; group->spans_jobs && boot_descriptor() >= 0 && rank < group->size; rank++) {
        uint32_t job_id = process_job(group_process(group, rank));
        if (job_id == job.id || map_put(&seen, job_id, &seen) ||
            (closing && is_connected_without(closing, job_id)))
            continue;
        char number[16];
        snprintf(number, sizeof number, "%u", job_id);
        const char *words[] = {"connection", number, closing ? "closed" : "open", NULL};
        keep_first_error(&error, launcher_request(words, MPI_ERR_OTHER, NULL));
    }
    map_clear(&seen);
    return error;
}

status connection_open(const struct group *group)
{
    return tell_launcher(group, NULL);
}

// The launcher must know before the barrier, since the other job may fail as soon as it has left that.
status connection_close(struct comm *comm)
{
    TRY(tell_launcher(comm->group, comm));
    if (comm_is_inter(comm))
        TRY(tell_launcher(comm->remote, comm));
    return coll_barrier(comm);
}
