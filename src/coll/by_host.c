#include "coll/by_host.h"

#include "base/memory.h"

static int host_of_member(const void *group, int rank)
{
    return job.host_of[process_rank(group_process(group, rank))];
}

static bool job_fills_hosts_in_turn(void)
{
    static _Atomic int ranks_in_order;
    if (!ranks_in_order) {
        int rank = 1;
        while (rank < job.size && job.host_of[rank] >= job.host_of[rank - 1])
            rank++;
        ranks_in_order = rank;
    }
    return ranks_in_order == job.size;
}

static struct hosts *find_hosts(const struct group *group)
{
    if (group->spans_jobs) {
        struct hosts apart = hosts_apart(group->size);
        return duplicate(&apart, sizeof apart);
    }
    bool is_sorted = !group->members && (group->row_stride == 0 || group->row_stride > group->stride);
    return hosts_find(&(struct host_lookup){host_of_member, group, group->size, job.host_count,
                                            is_sorted && job_fills_hosts_in_turn()});
}

// Communicators that different threads use may share a group.
const struct hosts *hosts_of(struct comm *comm)
{
    struct hosts *hosts = __atomic_load_n(&comm->group->hosts, __ATOMIC_ACQUIRE);
    if (likely(hosts))
        return hosts;
    struct hosts *found = find_hosts(comm->group);
    if (__atomic_compare_exchange_n(&comm->group->hosts, &hosts, found, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return found;
    free(found);
    return hosts;
}

struct one_host {
    const struct hosts *hosts;
    int first;
};

static int rank_on_host(const void *subject, int index)
{
    const struct one_host *host = subject;
    return rank_at(host->hosts, host->first + index);
}

struct comm *comm_of_host(struct comm *parent)
{
    const struct hosts *hosts = hosts_of(parent);
    int host = host_of_rank(hosts, parent->rank);
    return comm_subset(parent, host_size(hosts, host), rank_on_host,
                       &(struct one_host){hosts, host_first(hosts, host)});
}

static int leader_at(const void *hosts, int host)
{
    return host_leader(hosts, host);
}

struct comm *comm_of_leaders(struct comm *parent)
{
    const struct hosts *hosts = hosts_of(parent);
    return comm_subset(parent, hosts->count, leader_at, hosts);
}
