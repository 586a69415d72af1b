// Ranks that fill hosts in turn, or are dealt round them, are described without a row for each rank.
#include "base/memory.h"
#include "coll/sched/hosts.h"

#include <assert.h>

enum { RANKS = 100000, EACH = 128, HOSTS = 782 };

static int lookups;

static int by_slot(UNUSED const void *subject, int rank)
{
    lookups++;
    return rank / EACH;
}

static int by_node(UNUSED const void *subject, int rank)
{
    return rank % HOSTS;
}

static int by_pairs(UNUSED const void *subject, int rank)
{
    return rank / 2 % HOSTS;
}

static void expect_layout(const struct hosts *hosts, int (*host_of)(const void *subject, int rank))
{
    assert(hosts->count == HOSTS);
    int seen[HOSTS] = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        int host = host_of(NULL, rank), position = host_first(hosts, host) + seen[host]++;
        assert(host_of_rank(hosts, rank) == host);
        assert(position_of(hosts, rank) == position && rank_at(hosts, position) == rank);
    }
}

int main(void)
{
    SCOPED struct hosts *filled = hosts_find(&(struct host_lookup){by_slot, NULL, RANKS, HOSTS, true});
    assert(lookups < 20 * HOSTS && !filled->ranks);
    expect_layout(filled, by_slot);

    SCOPED struct hosts *dealt = hosts_find(&(struct host_lookup){by_node, NULL, RANKS, HOSTS, false});
    assert(!dealt->ranks);
    expect_layout(dealt, by_node);

    SCOPED struct hosts *listed = hosts_find(&(struct host_lookup){by_pairs, NULL, RANKS, HOSTS, false});
    expect_layout(listed, by_pairs);
    return 0;
}
