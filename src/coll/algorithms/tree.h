// Trees over a group: first among hosts, then within each. Every subtree is a range of positions, whichever
// rank is the root, so data is gathered without reordering and reduced in order.
#pragma once

#include "coll/algorithms/plan.h"

struct branch {
    int rank;         // at its top
    int first, count; // its positions
};

// Each storey of a wide tree has at most 16 levels.
enum { NO_PARENT = -1, CHILDREN_MAX = 2 * 16 * (WIDE_RADIX - 1) };

// One rank's place in a tree.
struct tree {
    int parent;
    struct branch own;
    int child_count;
    struct branch children[CHILDREN_MAX]; // the largest first
};

// As a root: a tree over this rank's host alone, from its leader.
enum { HOST_LEADER = -1 };

// Few levels, for short messages.
void tree_wide(struct tree *tree, const struct hosts *hosts, int rank, int root);

// Two children among hosts and two within one, for pipelines.
void tree_narrow(struct tree *tree, const struct hosts *hosts, int rank, int root);

// Blocks that lie one after the other, in the order of positions.
struct row {
    struct piece piece;
    int first; // the position of the block at its start
    int64_t each;
    int64_t *offsets; // by position, if the blocks are uneven
};

static inline struct piece row_range(const struct row *row, int first, int count)
{
    if (row->offsets)
        return piece_part(row->piece, row->offsets[first], row->offsets[first + count] - row->offsets[first]);
    return piece_part(row->piece, (first - row->first) * row->each, count * row->each);
}

// These pick the tree that suits the size. All three may leave sends going.
void tree_broadcast(struct plan *plan, struct piece data, int root);
void tree_reduce(struct plan *plan, struct piece input, struct piece output, int root);

// Every rank's own block is in its row already.
void tree_gather(struct plan *plan, const struct tree *tree, const struct row *row);
