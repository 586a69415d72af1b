// Argument checks of the calls that make groups and communicators.
#pragma once

#include "api/checks.h"

// `what` names the argument in the message, as in "the root".
static inline status check_member(const char *what, int rank, int size)
{
    if (rank < 0 || rank >= size)
        return fail(MPI_ERR_RANK, "%s is %d, which is not among the %d ranks of the group", what, rank, size);
    return OK;
}

// As check_array, for a length that is no count of data and so is not MPI_ERR_COUNT.
static inline status check_list(const void *list, int length, const char *of_what)
{
    status result = check_array(list, length, of_what);
    return result ? fail(MPI_ERR_ARG, "%s", status_message(result)) : OK;
}

static inline status check_intracomm(const struct comm *comm)
{
    return comm_is_inter(comm) ? fail(MPI_ERR_COMM, "this call cannot take an intercommunicator") : OK;
}

static inline status check_intercomm(const struct comm *comm)
{
    char label[COMM_LABEL_BYTES];
    if (!comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "%s is not an intercommunicator", comm_label(comm, label));
    return OK;
}

static inline status check_subgroup(const struct group *group, const struct comm *comm)
{
    int outside = group->size - group_overlap(group, comm->group);
    if (outside > 0)
        return fail(MPI_ERR_GROUP, "%d of the group's %d members are not in the communicator", outside,
                    group->size);
    return OK;
}
