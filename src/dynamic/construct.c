#include "dynamic/construct.h"

#include "base/memory.h"
#include "boot/deaths.h"
#include "coll/coll.h"
#include "coll/oob.h"
#include "comm/create.h"
#include "comm/failure.h"
#include "dynamic/connection.h"
#include "engine/blocked.h"
#include "engine/job_barrier.h"
#include "transport/fabric.h"
#include "transport/tcp/directory.h"

// MPI_Session_init is local, so the network may not be up yet.
static status await_network_for(const struct group *group)
{
    if (group->size > 1 || group->rank == MPI_UNDEFINED)
        job_await_late_start();
    for (int rank = 0; rank < group->size; rank++)
        if (!fabric_shares_memory(group_process(group, rank)))
            return fabric_await_network();
    return OK;
}

status construct_from_group(const struct comm *parent, struct group *group, uint64_t key, const char *subject,
                            struct comm **comm)
{
    *comm = NULL;
    if (group->rank == MPI_UNDEFINED)
        return OK;
    TRY(await_network_for(group));
    struct comm *temporary = comm_new(group, NULL, hash_mix(key, group_hash(group)));
    if (parent)
        comm_depend_on(temporary, parent, ON_REVOCATION);
    int64_t seed = group->rank == 0 ? (int64_t)comm_unique_seed() : INT64_MIN;
    status error = coll_oob_max((struct oob_comm){temporary, .subject = subject}, OK, &seed, 1);
    comm_free(temporary);
    if (!error)
        *comm = comm_new(group, NULL, (uint64_t)seed);
    return error;
}

status oob_max_over(struct comm *comm, status error, int64_t *values, int count)
{
    char label[COMM_LABEL_BYTES];
    struct comm *temporary = comm_duplicate(comm);
    error =
        coll_oob_max((struct oob_comm){temporary, .subject = comm_label(comm, label)}, error, values, count);
    comm_free(temporary);
    return error;
}

// ---- Intercommunicators

struct leaders {
    struct comm *local;
    int leader;
    struct address remote; // with no communicator, except at the leader
    int exchanges_left;    // how many more the remote leader is expected to wait for
};

// One leader sends first and the other receives first, because a long send does not complete before its
// receive. An empty message says that its sender's group has given up.
static status exchange_as_leader(struct leaders *leaders, struct buffer ours, struct buffer theirs)
{
    struct address remote = leaders->remote;
    struct message_status received = {0};
    bool sends_first = this_process() < group_process(remote.comm->remote, remote.rank);
    status error = sends_first ? p2p_send(&ours, remote, SEND_STANDARD) : OK;
    keep_first_error(&error, p2p_receive(&theirs, remote, &received));
    keep_first_error(&error, sends_first ? OK : p2p_send(&ours, remote, SEND_STANDARD));
    if (!error && received.bytes == 0)
        error = fail(MPIX_ERR_PROC_FAILED, "the other group has lost a rank, or has been revoked");
    leaders->exchanges_left = error ? 0 : leaders->exchanges_left - 1;
    return error;
}

// Every local rank gets what the remote leader sends. Both arrays have items of `item_bytes`.
static status exchange(struct leaders *leaders, size_t item_bytes, const void *ours, int64_t our_count,
                       void *theirs, int64_t their_count)
{
    struct buffer out = buffer_of_bytes(ours, our_count * (int64_t)item_bytes);
    struct buffer in = buffer_of_bytes(theirs, their_count * (int64_t)item_bytes);
    bool leads = leaders->remote.comm != NULL;
    TRY(oob_max_over(leaders->local, leads ? exchange_as_leader(leaders, out, in) : OK, NULL, 0));
    return coll_bcast(theirs, in.bytes, leaders->leader, leaders->local);
}

// Between jobs, this makes every remote member reachable from every local one.
static status exchange_addresses(struct leaders *leaders, int remote_size)
{
    struct job_contact mine = {0};
    SCOPED struct job_contact *ours = allocate_zeroed((size_t)leaders->local->size, sizeof mine);
    SCOPED struct job_contact *theirs = allocate_zeroed((size_t)remote_size, sizeof mine);
    blocked_context.knows_other_job = true;
    TRY(oob_max_over(leaders->local, directory_own_contact(&mine), NULL, 0));
    TRY(coll_allgather(&mine, sizeof mine, ours, leaders->local));
    TRY(exchange(leaders, sizeof mine, ours, leaders->local->size, theirs, remote_size));
    for (int i = 0; i < remote_size; i++)
        TRY(directory_meet(&theirs[i]));
    return OK;
}

static status connect_groups(struct leaders *leaders, const struct group *remote)
{
    int common = group_overlap(remote, leaders->local->group);
    if (common > 0)
        return fail(MPI_ERR_COMM, "the two groups must be disjoint, but have %d members in common", common);
    if (!leaders->local->group->spans_jobs && !remote->spans_jobs)
        return await_network_for(remote);
    TRY(connection_open(remote));
    return exchange_addresses(leaders, remote->size);
}

static status join_groups(struct leaders *leaders, status error, struct comm **inter)
{
    struct comm *local = leaders->local;
    struct address remote_leader = leaders->remote;
    bool leads = local->rank == leaders->leader;
    if (leads && !error &&
        group_rank_of(local->group, group_process(remote_leader.comm->remote, remote_leader.rank)) !=
            MPI_UNDEFINED)
        error = fail(MPI_ERR_RANK, "the other group's leader is a member of this group");
    struct {
        int64_t seed, size, job; // the last is 0 for a group of several jobs
    } ours = {leads ? (int64_t)comm_unique_seed() : INT64_MIN, local->size,
              local->group->spans_jobs ? 0 : job.id},
      theirs = {0};
    leaders->exchanges_left = leads && !error ? 2 : 0;
    TRY(oob_max_over(local, leads ? error : OK, &ours.seed, 1));
    error = exchange(leaders, sizeof ours, &ours, 1, &theirs, 1);
    leaders->exchanges_left += leaders->exchanges_left > 0 && (!ours.job || ours.job != theirs.job);
    TRY(error);

    SCOPED process_id *our_members = group_list(local->group);
    SCOPED process_id *their_members = allocate_zeroed((size_t)theirs.size, sizeof(process_id));
    TRY(exchange(leaders, sizeof(process_id), our_members, ours.size, their_members, theirs.size));
    struct group *remote = group_new(their_members, (int)theirs.size);
    error = connect_groups(leaders, remote);
    if (!error)
        *inter = comm_new(local->group, remote, (uint64_t)ours.seed + (uint64_t)theirs.seed);
    object_drop_handle(&remote->object);
    return error;
}

status construct_intercomm(struct comm *local, int leader, struct address remote_leader, status error,
                           struct comm **inter)
{
    struct leaders leaders = {local, leader, local->rank == leader ? remote_leader : (struct address){0}, 0};
    error = join_groups(&leaders, error, inter);
    if (status_is_of_recovery(error) && leaders.exchanges_left > 0)
        exchange_as_leader(&leaders, (struct buffer){0}, (struct buffer){0});
    return error;
}

static status address_leader(process_id remote_leader, uint64_t key, struct address *address)
{
    struct comm *pair = comm_new_pair(remote_leader, key);
    *address = (struct address){
        .comm = pair, .use = CONTEXT_SETUP, .rank = group_rank_of(pair->group, remote_leader)};
    return await_network_for(pair->group);
}

void construct_give_up(process_id remote_leader, uint64_t key)
{
    struct leaders leaders = {0};
    if (address_leader(remote_leader, key, &leaders.remote) == OK)
        exchange_as_leader(&leaders, (struct buffer){0}, (struct buffer){0});
    comm_free(leaders.remote.comm);
}

status construct_intercomm_with(struct comm *local, int leader, process_id remote_leader, uint64_t key,
                                status error, struct comm **inter)
{
    struct address address = {0};
    if (local->rank == leader && !error)
        error = address_leader(remote_leader, key, &address);
    error = construct_intercomm(local, leader, address, error, inter);
    if (address.comm)
        comm_free(address.comm);
    return error;
}
