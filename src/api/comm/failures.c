// The fault-tolerance extension (ULFM), as far as it has a meaning in a job that ends when any rank fails:
// while a call can return, no rank has failed, and no communicator has been revoked.
#include "api/calls.h"
#include "api/comm/communicators.h"
#include "op/op.h"

status api_comm_get_failed(UNUSED struct comm *comm, struct group **failed)
{
    *failed = &group_empty;
    return OK;
}

status api_comm_failure_ack(UNUSED struct comm *comm)
{
    return OK;
}

status api_comm_ack_failed(UNUSED struct comm *comm, int wanted, int *acknowledged)
{
    if (wanted < 0)
        return fail(MPI_ERR_ARG, "the number of failures to acknowledge is negative (%d)", wanted);
    *acknowledged = 0;
    return OK;
}

status api_comm_is_revoked(UNUSED struct comm *comm, bool *flag)
{
    *flag = false;
    return OK;
}

// An intercommunicator's reduction cannot work in place, so it reads a copy of the flag.
status api_comm_agree(struct comm *comm, int *flag)
{
    return api_allreduce(&(int){*flag}, flag, 1, &builtin_types[TYPE_INT], &builtin_ops[OP_BAND], comm);
}

// A nonblocking collective copies an input this short before it returns.
status api_comm_iagree(struct comm *comm, int *flag, struct request **request)
{
    const void *input = comm_is_inter(comm) ? &(int){*flag} : MPI_IN_PLACE;
    return api_iallreduce(input, flag, 1, &builtin_types[TYPE_INT], &builtin_ops[OP_BAND], comm, request);
}

// Unlike a duplicate, the new communicator has no attributes and no topology.
status api_comm_ishrink(struct comm *comm, struct comm **newcomm, struct request **request)
{
    *newcomm = comm_for_program(comm_duplicate(comm), comm);
    return api_ibarrier(comm, request);
}

status api_comm_shrink(struct comm *comm, struct comm **newcomm)
{
    TRY(api_barrier(comm));
    *newcomm = comm_for_program(comm_duplicate(comm), comm);
    return OK;
}
