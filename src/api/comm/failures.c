// The fault-tolerance extension (ULFM).
#include "api/calls.h"
#include "api/comm/communicators.h"
#include "comm/failure.h"
#include "dynamic/recovery/recovery.h"
#include "p2p/interrupt.h"

// ---- Who has failed

status api_comm_get_failed(struct comm *comm, struct group **failed)
{
    comm_note_deaths(comm);
    *failed = recovery_dead_members(comm, comm->dead_members);
    return OK;
}

status api_comm_ack_failed(struct comm *comm, int wanted, int *acknowledged)
{
    if (wanted < 0)
        return fail(MPI_ERR_ARG, "the number of failures to acknowledge is negative (%d)", wanted);
    comm_note_deaths(comm);
    *acknowledged = comm->acknowledged = (int)larger(comm->acknowledged, smaller(wanted, comm->dead_members));
    p2p_resume_wildcards(comm);
    return OK;
}

status api_comm_failure_ack(struct comm *comm)
{
    return api_comm_ack_failed(comm, INT32_MAX, &(int){0});
}

status api_comm_failure_get_acked(struct comm *comm, struct group **failed)
{
    *failed = recovery_dead_members(comm, comm->acknowledged);
    return OK;
}

// ---- Revoking

status api_comm_revoke(struct comm *comm)
{
    recovery_revoke(comm);
    return OK;
}

static bool is_revoked(void *comm)
{
    return ((const struct comm *)comm)->refusal;
}

// This call makes progress, because a program may poll it and call nothing else.
status api_comm_is_revoked(struct comm *comm, bool *flag)
{
    *flag = engine_poll(&(struct wait){.is_over = is_revoked, .subject = comm});
    return OK;
}

// ---- Agreeing

static status give_flag(UNUSED struct comm *comm, const struct outcome *outcome, void *flag)
{
    *(int *)flag = outcome->flag;
    return outcome->error;
}

status api_comm_agree(struct comm *comm, int *flag)
{
    return recovery_agree(comm, (struct agreement_plan){*flag, false, give_flag, flag});
}

status api_comm_iagree(struct comm *comm, int *flag, struct request **request)
{
    *request = recovery_start_agreement(comm, (struct agreement_plan){*flag, false, give_flag, flag});
    return OK;
}

// ---- Shrinking. Unlike a duplicate, the new communicator has no attributes and no topology.

static status give_survivors(struct comm *comm, const struct outcome *outcome, void *subject)
{
    struct comm *shrunken = subject;
    bool has_members = shrunken->object.handles > 0 && outcome->remote != &group_empty;
    if (has_members) {
        comm_replace_members(shrunken, outcome->group, outcome->remote, outcome->seed);
        comm_for_program(shrunken, comm);
    }
    object_release(&shrunken->object);
    return outcome->remote == &group_empty
               ? fail(MPIX_ERR_PROC_FAILED, "all of the intercommunicator's remote group has failed")
               : OK;
}

// The program gets its handle before the members are known.
static struct agreement_plan plan_to_shrink(struct comm *comm, struct comm **newcomm)
{
    *newcomm = comm_new(comm->group, comm_is_inter(comm) ? comm->remote : NULL, comm_unique_seed());
    object_retain(&(*newcomm)->object);
    return (struct agreement_plan){0, true, give_survivors, *newcomm};
}

status api_comm_ishrink(struct comm *comm, struct comm **newcomm, struct request **request)
{
    *request = recovery_start_agreement(comm, plan_to_shrink(comm, newcomm));
    return OK;
}

status api_comm_shrink(struct comm *comm, struct comm **newcomm)
{
    status error = recovery_agree(comm, plan_to_shrink(comm, newcomm));
    if (error) {
        comm_free(*newcomm);
        *newcomm = NULL;
    }
    return error;
}
