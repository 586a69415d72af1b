// Inquiries about communicators, duplicates, subsets and freeing.
#include "api/comm/communicators.h"

#include "api/calls.h"
#include "api/comm/checks.h"
#include "api/comm/processes.h"
#include "api/env/abi.h"
#include "api/strings.h"
#include "api/tools/tools.h"
#include "coll/coll.h"
#include "comm/attribute.h"
#include "comm/failure.h"
#include "comm/hints.h"
#include "comm/session.h"
#include "comm/topology.h"
#include "dynamic/connection.h"
#include "dynamic/recovery/recovery.h"
#include "p2p/workers.h"

status api_comm_rank(struct comm *comm, int *rank)
{
    *rank = comm->rank;
    return OK;
}

status api_comm_size(struct comm *comm, int *size)
{
    *size = comm->size;
    return OK;
}

status api_comm_test_inter(struct comm *comm, bool *flag)
{
    *flag = comm_is_inter(comm);
    return OK;
}

status api_comm_remote_size(struct comm *comm, int *size)
{
    TRY(check_intercomm(comm));
    *size = comm->peer_count;
    return OK;
}

status api_comm_group(struct comm *comm, struct group **group)
{
    group_adopt(comm->group, comm->session);
    *group = object_add_handle(&comm->group->object);
    return OK;
}

status api_comm_remote_group(struct comm *comm, struct group **group)
{
    TRY(check_intercomm(comm));
    group_adopt(comm->remote, comm->session);
    *group = object_add_handle(&comm->remote->object);
    return OK;
}

status api_comm_compare(struct comm *comm1, struct comm *comm2, int *result)
{
    // MPI_IDENT < MPI_CONGRUENT < MPI_SIMILAR < MPI_UNEQUAL
    int64_t likeness =
        larger(group_compare(comm1->group, comm2->group), group_compare(comm1->remote, comm2->remote));
    *result = comm1 == comm2 ? MPI_IDENT : (int)larger(likeness, MPI_CONGRUENT);
    return OK;
}

status api_comm_set_name(struct comm *comm, const char *comm_name)
{
    keep_name(comm_name, comm->name);
    return OK;
}

status api_comm_get_name(struct comm *comm, char *comm_name, int *resultlen)
{
    *resultlen = give_string(comm ? comm->name : "MPI_COMM_NULL", comm_name, MPI_MAX_OBJECT_NAME);
    return OK;
}

// The assertions are only stored, since matching is as quick without them. A key that is too long for the
// program's ABI is left out, because MPI_Info_get_nthkey would truncate it.
static struct info *default_assertions(void)
{
    static const char *const keys[] = {"mpi_assert_no_any_tag", "mpi_assert_no_any_source",
                                       "mpi_assert_exact_length", "mpi_assert_allow_overtaking",
                                       "mpi_assert_strict_persistent_collective_ordering"};
    struct info *hints = info_new();
    for (size_t i = 0; i < LENGTH(keys); i++)
        if (strlen(keys[i]) < abi_identity.info_key_bytes)
            info_set(hints, keys[i], "false");
    return hints;
}

void comm_take_hints(struct comm *comm, const struct info *given)
{
    if (!comm || !given)
        return;
    if (!comm->hints)
        comm->hints = default_assertions();
    hints_take_known(comm->hints, given);
    hints_set_memory_kinds(comm->hints, comm, given);
}

status api_comm_set_info(struct comm *comm, struct info *info)
{
    comm_take_hints(comm, info);
    return OK;
}

status api_comm_get_info(struct comm *comm, struct info **info_used)
{
    *info_used = comm->hints ? info_duplicate(comm->hints) : default_assertions();
    if (!comm->hints)
        hints_set_memory_kinds(*info_used, comm, NULL);
    return OK;
}

struct comm *comm_for_program(struct comm *comm, const struct comm *parent)
{
    if (!comm)
        return NULL;
    errhandler_assign(&comm->errhandler, parent->errhandler);
    comm->session = parent->session;
    if (comm->session)
        object_retain(&comm->session->object);
    comm_stand_alone(comm);
    if (!comm->collectives)
        comm_choose_worker(comm);
    recovery_admit(comm);
    event_raise(EVENT_COMM_CREATED, comm->rank, comm->size);
    return comm;
}

static status duplicate_with_attributes(struct comm *comm, struct info *info, struct comm **newcomm)
{
    struct comm *copy = comm_for_program(comm_duplicate(comm), comm);
    copy->topology = topology_retain(comm->topology);
    comm_take_hints(copy, info);
    status result = attributes_copy(&comm->object, &comm->attributes, &copy->attributes);
    if (result) {
        attributes_delete_all(&copy->object, &copy->attributes);
        comm_free(copy);
    }
    *newcomm = result ? NULL : copy;
    return result;
}

status api_comm_dup_with_info(struct comm *comm, struct info *info, struct comm **newcomm)
{
    TRY(coll_barrier(comm));
    return duplicate_with_attributes(comm, info, newcomm);
}

status api_comm_dup(struct comm *comm, struct comm **newcomm)
{
    return api_comm_dup_with_info(comm, NULL, newcomm);
}

status api_comm_idup_with_info(struct comm *comm, struct info *info, struct comm **newcomm,
                               struct request **request)
{
    TRY(duplicate_with_attributes(comm, info, newcomm));
    return api_ibarrier(comm, request);
}

status api_comm_idup(struct comm *comm, struct comm **newcomm, struct request **request)
{
    return api_comm_idup_with_info(comm, NULL, newcomm, request);
}

status api_comm_create(struct comm *comm, struct group *group, struct comm **newcomm)
{
    TRY(check_subgroup(group, comm));
    bool member = group->rank != MPI_UNDEFINED;
    if (comm_is_inter(comm))
        return comm_split(comm, member ? 0 : NO_COLOUR, group->rank, newcomm);
    TRY(coll_barrier(comm));
    uint64_t seed = seed_mix(comm_next_seed(comm), group_hash(group));
    *newcomm = member ? comm_for_program(comm_new(group, NULL, seed), comm) : NULL;
    return OK;
}

static status check_freeable(const struct comm *comm)
{
    if (object_is_predefined(&comm->object))
        return fail(MPI_ERR_COMM, "%s cannot be freed",
                    comm == &comm_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    return OK;
}

status api_comm_free(struct comm **comm)
{
    TRY(check_freeable(*comm));
    TRY(attributes_delete_all(&(*comm)->object, &(*comm)->attributes));
    event_raise(EVENT_COMM_FREED, (*comm)->rank, (*comm)->size);
    if (*comm == parent_comm)
        parent_comm = NULL;
    comm_free(*comm);
    *comm = NULL;
    return OK;
}

status api_comm_disconnect(struct comm **comm)
{
    TRY(check_freeable(*comm));
    TRY(attributes_delete_all(&(*comm)->object, &(*comm)->attributes));
    status error = connection_close(*comm);
    return error && !(*comm)->failure ? error : api_comm_free(comm);
}
