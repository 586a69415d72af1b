#include "comm/failure.h"

#include "base/memory.h"
#include "boot/deaths.h"

bool comm_includes(const struct comm *comm, process_id process)
{
    return process_rank(process) != JOB_FINISHES &&
           (group_rank_of(comm->group, process) != MPI_UNDEFINED ||
            (comm_is_inter(comm) && group_rank_of(comm->remote, process) != MPI_UNDEFINED));
}

// The fast paths of p2p need their peer in `comm->peers`, so an empty table turns them off at no cost.
void comm_refuse(struct comm *comm, status refusal)
{
    if (comm->peers != comm->remote->peers)
        free(comm->peers);
    comm->peers = allocate_zeroed((size_t)comm->peer_count, sizeof(struct peer *));
    comm->failure = comm->refusal = refusal;
}

status comm_note_deaths(struct comm *comm)
{
    for (int count = deaths_count(); comm->deaths_seen < count; comm->deaths_seen++) {
        process_id process = deaths_at(comm->deaths_seen);
        if (!comm_includes(comm, process))
            continue;
        comm->dead_members++;
        if (!comm->failure && comm->is_for_program)
            comm->failure = death_error(process);
        else if (!comm->failure)
            comm_refuse(comm, death_error(process));
    }
    return comm->failure;
}

bool comm_inherit_failure(struct comm *comm, const struct comm *parent)
{
    status failure = comm->dependence == ON_REVOCATION ? parent->refusal : parent->failure;
    if (comm->dependence == INDEPENDENT || comm->parent_context != parent->context || comm->refusal ||
        !failure)
        return false;
    comm_refuse(comm, failure);
    return true;
}

struct comm *comm_depend_on(struct comm *comm, const struct comm *parent, enum dependence dependence)
{
    if (comm) {
        comm->parent_context = parent->context;
        comm->dependence = dependence;
        comm_inherit_failure(comm, parent);
    }
    return comm;
}

void comm_stand_alone(struct comm *comm)
{
    comm->is_for_program = true;
    comm->dependence = INDEPENDENT;
    if (likely(!comm->refusal))
        return;
    free(comm->peers);
    comm->peers = comm->remote->peers;
    comm->failure = comm->refusal = OK;
    comm->deaths_seen = comm->dead_members = 0;
    comm_note_deaths(comm);
}
