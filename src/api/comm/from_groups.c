// Constructors that are collective over groups and not over a parent, and the merging of two groups.
#include "api/calls.h"
#include "api/comm/checks.h"
#include "api/comm/communicators.h"
#include "base/memory.h"
#include "boot/deaths.h"
#include "coll/coll.h"
#include "dynamic/construct.h"

status api_comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **newcomm)
{
    TRY(check_intracomm(comm));
    TRY(check_subgroup(group, comm));
    TRY(check_tag(tag));
    SCOPED char *subject = format_string("a group of %d with tag %d", group->size, tag);
    TRY(construct_from_group(comm, group, hash_mix(~comm->context, (uint64_t)tag), subject, newcomm));
    comm_for_program(*newcomm, comm);
    return OK;
}

static status construct_with_stringtag(struct group *group, const char *stringtag,
                                       struct errhandler *errhandler, struct comm **comm)
{
    TRY(errhandler_check(errhandler, OBJECT_COMM));
    if (strlen(stringtag) > MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "the string tag has %zu characters, and the limit is %d", strlen(stringtag),
                    MPI_MAX_STRINGTAG_LEN);
    SCOPED char *subject = format_string("a group of %d with tag '%s'", group->size, stringtag);
    return construct_from_group(NULL, group, hash_text(0, stringtag), subject, comm);
}

status api_comm_create_from_group(struct group *group, const char *stringtag, struct info *info,
                                  struct errhandler *errhandler, struct comm **newcomm)
{
    TRY(construct_with_stringtag(group, stringtag, errhandler, newcomm));
    comm_for_program(*newcomm, &(struct comm){.errhandler = errhandler, .session = group->session});
    comm_take_hints(*newcomm, info);
    return OK;
}

status api_intercomm_create_from_groups(struct group *local_group, int local_leader,
                                        struct group *remote_group, int remote_leader, const char *stringtag,
                                        struct info *info, struct errhandler *errhandler,
                                        struct comm **newintercomm)
{
    if (local_group->rank == MPI_UNDEFINED || remote_group == &group_empty)
        return errhandler_check(errhandler, OBJECT_COMM);
    TRY(check_member("the local leader", local_leader, local_group->size));
    struct comm *local = NULL;
    status error = construct_with_stringtag(local_group, stringtag, errhandler, &local);
    // The remote group is significant only at the leader.
    status result = remote_group ? check_member("the remote leader", remote_leader, remote_group->size)
                                 : fail(MPI_ERR_GROUP, "the remote group is null, freed or invalid");
    process_id other = remote_group && !result ? group_process(remote_group, remote_leader) : 0;
    if (status_is_of_recovery(error) && !result && local_group->rank == local_leader)
        construct_give_up(other, ~hash_text(0, stringtag));
    TRY(error);
    result =
        construct_intercomm_with(local, local_leader, other, ~hash_text(0, stringtag), result, newintercomm);
    comm_free(local);
    comm_for_program(*newintercomm,
                     &(struct comm){.errhandler = errhandler, .session = local_group->session});
    comm_take_hints(*newintercomm, info);
    return result;
}

static status check_remote_leader(const struct comm *peer_comm, int remote_leader, int tag)
{
    if (!peer_comm)
        return fail(MPI_ERR_COMM, "the leader's peer communicator is null, freed or invalid");
    TRY(check_tag(tag));
    return check_member("the remote leader", remote_leader, peer_comm->peer_count);
}

status api_intercomm_create(struct comm *local_comm, int local_leader, struct comm *peer_comm,
                            int remote_leader, int tag, struct comm **newintercomm)
{
    TRY(check_intracomm(local_comm));
    TRY(check_member("the local leader", local_leader, local_comm->size));
    TRY(construct_intercomm(local_comm, local_leader,
                            (struct address){peer_comm, CONTEXT_SETUP, remote_leader, tag},
                            check_remote_leader(peer_comm, remote_leader, tag), newintercomm));
    comm_for_program(*newintercomm, local_comm);
    return OK;
}

status api_intercomm_merge(struct comm *intercomm, bool high, struct comm **newintracomm)
{
    TRY(check_intercomm(intercomm));
    struct group *first = intercomm->group, *second = intercomm->remote;
    uint64_t seed = comm_next_seed(intercomm);
    SCOPED bool *ours = allocate((size_t)first->size * sizeof high);
    SCOPED bool *theirs = allocate((size_t)second->size * sizeof high);
    TRY(coll_allgather(&high, sizeof high, ours, intercomm->local));
    TRY(coll_allgather(&high, sizeof high, theirs, intercomm));
    if (memchr(ours, !high, (size_t)first->size) || memchr(theirs, !theirs[0], (size_t)second->size))
        return fail(MPI_ERR_NOT_SAME, "the ranks of one group gave different values of 'high'");
    if (high == theirs[0] ? group_process(first, 0) > group_process(second, 0) : high) {
        first = intercomm->remote;
        second = intercomm->group;
    }
    struct group *all = NULL;
    TRY(api_group_union(first, second, &all));
    *newintracomm = comm_for_program(comm_new(all, NULL, seed), intercomm);
    object_drop_handle(&all->object);
    return OK;
}
