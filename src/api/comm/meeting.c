// Constructors whose members share no parent communicator, and so must tell each other the context.
#include "api/calls.h"
#include "api/comm/checks.h"
#include "api/comm/communicators.h"
#include "api/strings.h"
#include "base/memory.h"
#include "coll/coll.h"
#include "engine/blocked.h"
#include "p2p/p2p.h"
#include "transport/fabric.h"
#include "transport/tcp/directory.h"

static status send_bytes(const void *data, size_t bytes, struct address to)
{
    struct buffer buffer = buffer_of_bytes(data, (int64_t)bytes);
    return p2p_send(&buffer, to, SEND_STANDARD);
}

static status receive_bytes(void *data, size_t bytes, struct address from)
{
    struct buffer buffer = buffer_of_bytes(data, (int64_t)bytes);
    return p2p_receive(&buffer, from, NULL);
}

// ---- Within one group

// MPI_Session_init is local, so the network may not be up yet.
static status group_await_network(const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        if (!fabric_shares_memory(group_process(group, rank)))
            return fabric_await_network();
    return OK;
}

// Up a binomial tree, so that a missing member shows in this very call, and down again with rank 0's seed.
static status agree_on_seed(struct comm *comm, uint64_t *seed)
{
    struct address address = {comm, CONTEXT_SETUP, 0, 0};
    int rank = comm->rank, step = 1;
    for (; step < comm->size && !(rank & step); step *= 2) {
        address.rank = rank + step;
        if (address.rank < comm->size)
            TRY(receive_bytes(NULL, 0, address));
    }
    if (rank > 0) {
        address.rank = rank - step;
        TRY(send_bytes(NULL, 0, address));
        TRY(receive_bytes(seed, sizeof *seed, address));
    }
    while ((step /= 2) > 0) {
        address.rank = rank + step;
        if (address.rank < comm->size)
            TRY(send_bytes(seed, sizeof *seed, address));
    }
    return OK;
}

status comm_convene(struct group *group, uint64_t seed, const char *purpose, struct comm **comm)
{
    *comm = NULL;
    if (group->rank == MPI_UNDEFINED)
        return OK;
    TRY(group_await_network(group));
    struct comm *meeting = comm_new(group, NULL, hash_mix(seed, group_hash(group)));
    give_string(purpose, meeting->name, sizeof meeting->name);
    uint64_t agreed = comm_fresh_seed();
    status result = agree_on_seed(meeting, &agreed);
    if (!result)
        *comm = comm_new(group, NULL, agreed);
    comm_free(meeting);
    return result;
}

// ---- Between two groups

// Gives every rank the root's result, with its message.
static status share_result(status result, int root, struct comm *comm)
{
    struct {
        int code;
        char cause[MPI_MAX_ERROR_STRING];
    } shared = {status_code(result), ""};
    give_string(status_message(result), shared.cause, sizeof shared.cause);
    TRY(coll_bcast(&shared, sizeof shared, root, comm));
    return shared.code ? fail(shared.code, "%s", shared.cause) : OK;
}

struct bridge {
    struct comm *local;
    int leader;
    struct address way;
};

// The leaders take turns, since long messages do not complete unreceived.
static status trade(struct address way, const void *ours, size_t our_bytes, void *theirs, size_t their_bytes)
{
    bool first = this_process() < group_process(way.comm->remote, way.rank);
    if (first)
        TRY(send_bytes(ours, our_bytes, way));
    TRY(receive_bytes(theirs, their_bytes, way));
    return first ? OK : send_bytes(ours, our_bytes, way);
}

// Every local rank learns what the other leader holds.
static status exchange(const struct bridge *bridge, const void *ours, size_t our_bytes, void *theirs,
                       size_t their_bytes)
{
    status result = bridge->way.comm ? trade(bridge->way, ours, our_bytes, theirs, their_bytes) : OK;
    TRY(share_result(result, bridge->leader, bridge->local));
    return coll_bcast(theirs, (int64_t)their_bytes, bridge->leader, bridge->local);
}

// Makes every member of the other side reachable from every member of this one.
static status introduce(const struct bridge *bridge, int their_count)
{
    struct card mine = {0};
    size_t our_bytes = (size_t)bridge->local->size * sizeof mine,
           their_bytes = (size_t)their_count * sizeof mine;
    SCOPED struct card *ours = allocate(our_bytes);
    SCOPED struct card *theirs = allocate(their_bytes);
    blocked_context.knows_other_job = true;
    TRY(directory_own_card(&mine));
    TRY(coll_allgather(&mine, sizeof mine, ours, bridge->local));
    TRY(exchange(bridge, ours, our_bytes, theirs, their_bytes));
    for (int i = 0; i < their_count; i++)
        TRY(directory_meet(&theirs[i]));
    return OK;
}

static status admit(const struct bridge *bridge, const struct group *remote)
{
    int common = group_overlap(remote, bridge->local->group);
    if (common > 0)
        return fail(MPI_ERR_COMM, "the two groups must be disjoint, but have %d members in common", common);
    return bridge->local->group->spans_jobs || remote->spans_jobs ? introduce(bridge, remote->size) : OK;
}

// As comm_bridge. `way` leads to the other leader, or has no communicator.
static status bridge_along(struct address way, struct comm *local, int leader, status result,
                           struct comm **inter)
{
    const struct bridge bridge = {local, leader, way};
    if (way.comm && group_rank_of(local->group, group_process(way.comm->remote, way.rank)) != MPI_UNDEFINED)
        result = fail(MPI_ERR_RANK, "the other group's leader is a member of this group");
    TRY(coll_barrier(local));
    TRY(share_result(result, leader, local));

    struct {
        uint64_t seed;
        size_t size;
    } ours = {comm_fresh_seed(), (size_t)local->size}, theirs = {0, 0};
    TRY(coll_bcast(&ours.seed, sizeof ours.seed, leader, local));
    TRY(exchange(&bridge, &ours, sizeof ours, &theirs, sizeof theirs));
    SCOPED process_id *our_members = group_list(local->group);
    SCOPED process_id *their_members = allocate_zeroed(theirs.size, sizeof(process_id));
    TRY(exchange(&bridge, our_members, ours.size * sizeof(process_id), their_members,
                 theirs.size * sizeof(process_id)));

    struct group *remote = group_new(their_members, (int)theirs.size);
    result = admit(&bridge, remote);
    if (!result)
        *inter = comm_hand_over(comm_new(local->group, remote, ours.seed + theirs.seed), local);
    object_drop_handle(&remote->object);
    return result;
}

status comm_bridge(struct comm *local, int leader, process_id other, uint64_t seed, status result,
                   struct comm **inter)
{
    struct address way = {.use = CONTEXT_SETUP};
    if (local->rank == leader && !result) {
        way.comm = comm_new_pair(other, seed);
        way.rank = group_rank_of(way.comm->group, other);
    }
    result = bridge_along(way, local, leader, result, inter);
    if (way.comm)
        comm_free(way.comm);
    return result;
}

static status check_way_to_leader(const struct comm *peer_comm, int remote_leader, int tag)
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
    status result = check_way_to_leader(peer_comm, remote_leader, tag);
    bool leads = local_comm->rank == local_leader && !result;
    struct address way = {leads ? peer_comm : NULL, CONTEXT_SETUP, remote_leader, tag};
    return bridge_along(way, local_comm, local_leader, result, newintercomm);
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
    *newintracomm = comm_hand_over(comm_new(all, NULL, seed), intercomm);
    object_drop_handle(&all->object);
    return OK;
}

// ---- From groups alone

static status convene_by_string(struct group *group, const char *stringtag, struct errhandler *errhandler,
                                struct comm **comm)
{
    if (strlen(stringtag) > MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "the string tag has %zu characters, and the limit is %d", strlen(stringtag),
                    MPI_MAX_STRINGTAG_LEN);
    SCOPED char *purpose = format_string("a group of %d meeting under '%s'", group->size, stringtag);
    TRY(comm_convene(group, hash_text(0, stringtag), purpose, comm));
    comm_inherit(*comm, &(struct comm){.errhandler = errhandler, .session = group->session});
    return OK;
}

status api_comm_create_from_group(struct group *group, const char *stringtag, struct info *info,
                                  struct errhandler *errhandler, struct comm **newcomm)
{
    TRY(errhandler_check(errhandler, OBJECT_COMM));
    TRY(convene_by_string(group, stringtag, errhandler, newcomm));
    comm_announce(*newcomm);
    comm_take_hints(*newcomm, info);
    return OK;
}

static status bridge_by_string(struct comm *local, int local_leader, const struct group *remote_group,
                               int remote_leader, const char *stringtag, struct comm **inter)
{
    TRY(check_member("the local leader", local_leader, local->size));
    TRY(fabric_await_network());
    status result = check_member("the remote leader", remote_leader, remote_group->size);
    process_id other = result ? 0 : group_process(remote_group, remote_leader);
    return comm_bridge(local, local_leader, other, ~hash_text(0, stringtag), result, inter);
}

status api_intercomm_create_from_groups(struct group *local_group, int local_leader,
                                        struct group *remote_group, int remote_leader, const char *stringtag,
                                        struct info *info, struct errhandler *errhandler,
                                        struct comm **newintercomm)
{
    struct comm *local = NULL;
    *newintercomm = NULL;
    TRY(errhandler_check(errhandler, OBJECT_COMM));
    if (!remote_group)
        return fail(MPI_ERR_GROUP, "the remote group is null, freed or invalid");
    if (remote_group->size > 0)
        TRY(convene_by_string(local_group, stringtag, errhandler, &local));
    if (!local)
        return OK;
    status result =
        bridge_by_string(local, local_leader, remote_group, remote_leader, stringtag, newintercomm);
    comm_free(local);
    comm_take_hints(*newintercomm, info);
    return result;
}
