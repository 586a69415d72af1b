#include "comm/comm.h"

#include "base/memory.h"
#include "base/sparse_array.h"
#include "comm/attribute.h"
#include "comm/create.h"
#include "comm/failure.h"
#include "comm/info.h"
#include "comm/session.h"
#include "comm/topology.h"

#include <stdio.h>

struct comm comm_world = {.object = PREDEFINED_OBJECT(OBJECT_COMM, 0),
                          .errhandler = &builtin_errhandlers[ERRHANDLER_ERRORS_ARE_FATAL],
                          .name = "MPI_COMM_WORLD"};
struct comm comm_self = {.object = PREDEFINED_OBJECT(OBJECT_COMM, 1),
                         .errhandler = &builtin_errhandlers[ERRHANDLER_ERRORS_ARE_FATAL],
                         .name = "MPI_COMM_SELF"};

struct list comms_spanning_jobs = EMPTY_LIST(comms_spanning_jobs);

static void drop_members(struct comm *comm)
{
    if (comm_spans_jobs(comm))
        list_remove(&comm->in_spanning);
    if (comm->local)
        comm_free(comm->local);
    if (comm->peers != comm->remote->peers)
        free(comm->peers);
    object_release(&comm->group->object);
    object_release(&comm->remote->object);
}

static void destroy(struct object *object)
{
    struct comm *comm = (struct comm *)object;
    if (comm->collectives)
        comm->collectives->destroy(comm->collectives);
    if (comm->bsend_pool)
        comm->bsend_pool->destroy(comm->bsend_pool);
    if (comm->session)
        object_release(&comm->session->object);
    attributes_discard(&comm->attributes);
    errhandler_assign(&comm->errhandler, NULL);
    topology_release(comm->topology);
    info_free(comm->hints);
    drop_members(comm);
}

static void set_members(struct comm *comm, struct group *group, struct group *remote, uint64_t seed)
{
    object_retain(&group->object);
    object_retain(&remote->object);
    if (!remote->peers)
        remote->peers = sparse_array_new((size_t)remote->size, sizeof(struct peer *));
    comm->context = seed - seed % CONTEXT_USES;
    comm->group = group;
    comm->rank = group->rank;
    comm->size = group->size;
    comm->remote = remote;
    comm->peer_count = remote->size;
    comm->peers = remote->peers;
}

// NOLINTNEXTLINE(misc-no-recursion): once, for an intercommunicator's own side
static void admit_members(struct comm *comm, struct group *group, struct group *remote, uint64_t seed)
{
    set_members(comm, group, remote ? remote : group, seed);
    if (comm_spans_jobs(comm))
        list_append(&comms_spanning_jobs, &comm->in_spanning);
    if (remote)
        comm->local =
            comm_depend_on(comm_new(group, NULL, hash_mix(seed, group_hash(group))), comm, ON_ANY_FAILURE);
    comm_note_deaths(comm);
}

// NOLINTNEXTLINE(misc-no-recursion): likewise
struct comm *comm_new(struct group *group, struct group *remote, uint64_t seed)
{
    struct comm *comm = object_new(OBJECT_COMM, sizeof *comm, destroy);
    errhandler_assign(&comm->errhandler, &builtin_errhandlers[ERRHANDLER_ERRORS_RETURN]);
    admit_members(comm, group, remote, seed);
    return comm;
}

void comm_replace_members(struct comm *comm, struct group *group, struct group *remote, uint64_t seed)
{
    drop_members(comm);
    comm->failure = comm->refusal = OK;
    comm->deaths_seen = comm->dead_members = 0;
    admit_members(comm, group, remote, seed);
}

struct peer *comm_find_peer(struct comm *comm, int rank)
{
    struct peer *peer = endpoint_peer(comm_worker(comm)->endpoint, group_process(comm->remote, rank));
    if (!comm->refusal)
        comm->peers[rank] = peer;
    return peer;
}

void comm_free(struct comm *comm)
{
    object_drop_handle(&comm->object);
}

uint64_t comm_unique_seed(void)
{
    static uint64_t given;
    return hash_mix(this_process(), ++given);
}

struct comm *comm_duplicate(struct comm *parent)
{
    struct group *remote = comm_is_inter(parent) ? parent->remote : NULL;
    return comm_depend_on(comm_new(parent->group, remote, comm_next_seed(parent)), parent, ON_ANY_FAILURE);
}

// Takes over the group's handle. NULL unless this process is a member.
static struct comm *comm_of_group(struct group *group, uint64_t seed)
{
    struct comm *comm = NULL;
    if (group->rank != MPI_UNDEFINED)
        comm = comm_new(group, NULL, seed_mix(seed, group_hash(group)));
    object_drop_handle(&group->object);
    return comm;
}

struct comm *comm_subset(struct comm *parent, int size, rank_function *rank_at, const void *subject)
{
    struct group *group = group_new_subset(parent->group, size, rank_at, subject);
    return comm_depend_on(comm_of_group(group, comm_next_seed(parent)), parent, ON_ANY_FAILURE);
}

struct comm *comm_new_pair(process_id other, uint64_t seed)
{
    process_id self = this_process(), members[] = {self < other ? self : other, self < other ? other : self};
    return comm_of_group(group_new(members, 2), seed);
}

static void start_predefined(struct comm *comm, process_id first, int size)
{
    struct group *group = group_new_range(first, 1, size);
    set_members(comm, group, group, hash_mix(~first, comm->object.id));
    object_drop_handle(&group->object);
    errhandler_assign(&comm->errhandler, initial_errhandler());
    comm_stand_alone(comm);
}

void comms_start(void)
{
    start_predefined(&comm_world, process_in_job(job.id, 0), job.size);
    start_predefined(&comm_self, this_process(), 1);
}

const char *comm_label(const struct comm *comm, char label[COMM_LABEL_BYTES])
{
    if (comm->name[0])
        snprintf(label, COMM_LABEL_BYTES, "%s", comm->name);
    else if (comm_is_inter(comm))
        snprintf(label, COMM_LABEL_BYTES, "an intercommunicator of %d and %d ranks", comm->size,
                 comm->peer_count);
    else
        snprintf(label, COMM_LABEL_BYTES, "a communicator of %d rank%s", comm->size,
                 comm->size == 1 ? "" : "s");
    return label;
}

const struct neighbours *comm_neighbours(const struct comm *comm)
{
    return comm->topology ? &comm->topology->neighbours : NULL;
}
