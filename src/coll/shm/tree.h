// The tree that reductions climb within a host. The ranks under one cache come first, then the caches of a
// NUMA node, the nodes of a package, and the packages, so few edges cross a slow link.
//
//   node         |                 host                  |      height 2
//   nodes        |       cache       |       cache       |      height 1
//   leaves       |    |    |    |    |    |    |    |    |      height 0
//   rank           0    2    4    6    1    3    5    7         by position
//
// A node is a range of positions, and its first rank is its lowest.
#pragma once

#include "boot/boot.h"
#include "coll/sched/hosts.h"

struct host_node {
    int first, size; // positions
    int height, child_count;
    const struct host_node *parent, *children;
};

struct host_tree {
    const int *ranks;             // by position
    const struct host_node *leaf; // of the rank that made the tree
    struct host_node nodes[];     // the top is first
};

// No node has more than `radix` children. With `keeps_rank_order`, each rank is at its own position. The
// result is one allocation, which the caller frees.
struct host_tree *host_tree_new(const place *places, int size, int radix, int rank, bool keeps_rank_order);

// The child whose owner of this line of a short vector also owns it in `node`.
static inline const struct host_node *line_child(const struct host_node *node, int line)
{
    return &node->children[line / node->children->size % node->child_count];
}

static inline int line_owner(const struct host_tree *tree, const struct host_node *node, int line)
{
    while (node->child_count)
        node = line_child(node, line);
    return tree->ranks[node->first];
}

// How some ranks divide a vector, for each to reduce one share.
struct shares {
    const int *ranks;
    int rank_count, count;
    int64_t bytes, length; // of the vector, and of each share but the last
};

// At most `count` shares of a vector that is not empty, cut at multiples of `grain`.
static inline struct shares shares_among(const int *ranks, int rank_count, int count, int64_t bytes,
                                         int64_t grain)
{
    int64_t length = round_up((bytes + count - 1) / count, grain);
    return (struct shares){ranks, rank_count, (int)((bytes + length - 1) / length), bytes, length};
}

// More shares divide the work further, but a rank that needs them all has more ranks to wait for. The best
// count is about twice the square root of the vector's cache lines.
static inline struct shares shares_of_node(const struct host_tree *tree, const struct host_node *node,
                                           int64_t bytes, int64_t grain)
{
    int log_of_lines = 63 - __builtin_clzll((uint64_t)(bytes / CACHE_LINE) | 1);
    return shares_among(tree->ranks + node->first, node->size,
                        (int)smaller(node->size, INT64_C(2) << (log_of_lines + 1) / 2), bytes, grain);
}

static inline int share_owner(const struct shares *shares, int share)
{
    return shares->ranks[group_start(share, shares->rank_count, shares->count)];
}

struct range {
    int64_t start, end;
};

// The share of `ranks[index]`, which may be empty.
static inline struct range share_at(const struct shares *shares, int index)
{
    int share = group_of(index, shares->rank_count, shares->count);
    if (index != group_start(share, shares->rank_count, shares->count))
        return (struct range){0, 0};
    return (struct range){share * shares->length, smaller((share + 1) * shares->length, shares->bytes)};
}
