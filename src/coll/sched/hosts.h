// Which ranks of a group share a host. A rank's position is its place when ranks are sorted by host, and
// hosts by their lowest rank, so every host is a range of positions. Its first rank is its leader.
#pragma once

#include "base/compiler.h"

struct hosts {
    int size;                     // ranks
    int count;                    // hosts
    int smallest, largest;        // ranks on a host
    const int *firsts;            // positions, by host, and then `size`; NULL if all hosts are equally full
    bool is_dealt;                // rank r is on host r % count, and there are more ranks than hosts
    const int *ranks, *positions; // each other's inverse; NULL if ranks are in host order, or dealt
};

// Where the ranks of a group are.
struct host_lookup {
    int (*host_of)(const void *subject, int rank);
    const void *subject;
    int size, host_limit; // host numbers are below the limit
    bool is_in_order;     // each host's ranks are known to be consecutive, so only a few are looked up
};

// The result is one allocation, which the caller frees.
struct hosts *hosts_find(const struct host_lookup *lookup);

static inline bool hosts_are_mixed(const struct hosts *hosts)
{
    return hosts->ranks || hosts->is_dealt;
}

// As if every rank had a host of its own.
static inline struct hosts hosts_apart(int size)
{
    return (struct hosts){.size = size, .count = size, .smallest = 1, .largest = 1};
}

// The hosts that an algorithm may go by. If ranks must stay in order and hosts are mixed, each rank counts as
// a host of its own.
static inline struct hosts hosts_in_order(const struct hosts *hosts, bool keeps_rank_order)
{
    return keeps_rank_order && hosts_are_mixed(hosts) ? hosts_apart(hosts->size) : *hosts;
}

static inline int host_first(const struct hosts *hosts, int host)
{
    return hosts->firsts ? hosts->firsts[host] : host * hosts->largest;
}

int host_at(const struct hosts *hosts, int position);

static inline int rank_at(const struct hosts *hosts, int position)
{
    if (!hosts->is_dealt)
        return hosts->ranks ? hosts->ranks[position] : position;
    int host = host_at(hosts, position);
    return (position - host_first(hosts, host)) * hosts->count + host;
}

static inline int position_of(const struct hosts *hosts, int rank)
{
    if (hosts->is_dealt)
        return host_first(hosts, rank % hosts->count) + rank / hosts->count;
    return hosts->positions ? hosts->positions[rank] : rank;
}

static inline int host_size(const struct hosts *hosts, int host)
{
    return host_first(hosts, host + 1) - host_first(hosts, host);
}

static inline int host_leader(const struct hosts *hosts, int host)
{
    return rank_at(hosts, host_first(hosts, host));
}

static inline int host_of_rank(const struct hosts *hosts, int rank)
{
    return host_at(hosts, position_of(hosts, rank));
}

// True if hosts have two ranks or more on average.
static inline bool hosts_are_shared(const struct hosts *hosts)
{
    return hosts->size >= 2 * hosts->count;
}

// Where group `index` starts when `size` members form `groups` groups.
static inline int group_start(int index, int size, int groups)
{
    return (int)((int64_t)index * size / groups);
}

static inline int group_of(int member, int size, int groups)
{
    return (int)((((int64_t)member + 1) * groups - 1) / size);
}

// Multi-lane collectives: a long vector is cut into lanes, which cross the network at the same time. Each
// host's ranks form a group for each lane, and the first of each group is its head.
enum { LANE_BYTES_MIN = 16 << 10 };

static inline int most_lanes(int smallest_host, int64_t bytes)
{
    return (int)larger(1, smaller(smallest_host, bytes / LANE_BYTES_MIN));
}

// How many ranks meet in one step, for short data. A message in shared memory costs its sender so little
// that a small host does best in a single step, above all when its ranks share cores.
enum { WIDE_RADIX = 4, STAR_RADIX = 16 };

static inline int radix_within_host(const struct hosts *hosts)
{
    return hosts->largest <= STAR_RADIX ? STAR_RADIX : WIDE_RADIX;
}
