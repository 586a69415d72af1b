// Trees over a group: first among hosts, then within each. Every subtree is a range of positions, whichever
// rank is the root, so data is gathered without reordering and reduced in order.
#pragma once

#include "coll/sched/plan.h"

struct branch {
    int rank;         // at its top
    int first, count; // its positions
};

// A wide tree is at most 16 deep among hosts, and as deep within one.
enum { NO_PARENT = -1, CHILDREN_MAX = 2 * 16 * (WIDE_RADIX - 1) };

// One rank's place in a tree.
struct tree {
    int parent;
    struct branch own;
    int child_count;
    struct branch children[CHILDREN_MAX]; // the largest first
};

// As `root`, this asks for a tree over this rank's host alone, with its leader at the top.
enum { HOST_LEADER = -1 };

// Few levels, for short messages.
void tree_wide(struct tree *tree, const struct hosts *hosts, int rank, int root);

// These pick the tree that suits the size. Both may return with sends still pending.
void tree_broadcast(struct plan *plan, struct span data, int root);
void tree_reduce(struct plan *plan, struct span input, struct span output, int root);
