// The algorithms, and the table that chooses among them.
#pragma once

#include "coll/algorithms/plan.h"

typedef void algorithm(struct plan *plan);

// rooted.c
algorithm bcast_by_tree, reduce_by_tree, gather_directly, scatter_directly;
// bundled.c
algorithm gather_by_tree, scatter_by_tree, allgather_across;
// allreduce.c
algorithm allreduce_by_hosts, allreduce_flat;
// reduce_scatter.c
algorithm reduce_scatter_by_allreduce, reduce_scatter_pairwise;
// scan.c
algorithm scan_by_doubling, scan_by_pipeline;
// allgather.c
algorithm allgather_by_hosts, allgather_by_doubling, allgather_by_ring;
// alltoall.c
algorithm exchange_pairwise, alltoall_by_bruck, alltoall_by_hosts, exchange_with_neighbours;
// across.c
algorithm bcast_across, reduce_across, allreduce_across, reduce_scatter_across;

// Parts that several of them share.
void plan_allreduce(struct plan *plan, struct piece input, struct piece output);
void plan_keep_own_share(struct plan *plan, struct piece all);

// Looks only at what is equal on every rank: the kind, the size and the hosts.
algorithm *select_algorithm(const struct plan *plan);

// Has one reference.
struct schedule *schedule_build(struct plan *plan);
