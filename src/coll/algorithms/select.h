// The algorithms, and the table that chooses among them.
#pragma once

#include "coll/algorithms/plan.h"

typedef void algorithm(struct plan *plan);

// rooted.c
algorithm bcast_by_tree, reduce_by_tree, gather_directly, gather_by_tree, scatter_directly, scatter_by_tree,
    scatter_announced;
// allreduce.c
algorithm allreduce_by_hosts, allreduce_flat;
// reduce_scatter.c
algorithm reduce_scatter_by_allreduce, reduce_scatter_pairwise;
// scan.c
algorithm scan_by_doubling, scan_by_pipeline;
// allgather.c
algorithm allgather_directly, allgather_by_hosts, allgather_by_doubling, allgather_by_ring, allgather_across;
// alltoall.c
algorithm alltoall_pairwise, alltoall_by_bruck, alltoall_by_hosts, exchange_with_neighbours;
// across.c
algorithm bcast_across, reduce_across, allreduce_across, reduce_scatter_across;

// Parts that several of them share.
void plan_allreduce(struct plan *plan, struct piece input, struct piece output);

// A block of this size or less is scattered by a tree, where trees are used at all.
enum { SCATTER_TREE_BYTES_MAX = 1 << 10 };

// Looks only at what is equal on every rank: the kind, the size and the hosts.
algorithm *select_algorithm(const struct plan *plan);

// Has one reference.
struct schedule *schedule_build(struct plan *plan);
