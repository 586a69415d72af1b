// The algorithms that write schedules. The table in coll/select.c chooses among them.
#pragma once

#include "coll/sched/plan.h"

// rooted.c
algorithm bcast_by_tree, reduce_by_tree, reduce_linearly, gather_directly, scatter_directly;
// bundled.c
algorithm gather_by_tree, scatter_by_tree, allgather_inter;
// allreduce.c
algorithm allreduce_by_hosts, allreduce_flat;
// reduce_scatter.c
algorithm reduce_scatter_by_hosts, reduce_scatter_flat, reduce_scatter_pairwise;
// scan.c
algorithm scan_by_doubling, scan_by_pipeline;
// allgather.c
algorithm allgather_by_hosts, allgather_by_doubling, allgather_by_ring;
// alltoall.c
algorithm exchange_pairwise, alltoall_by_bruck, alltoall_by_hosts, exchange_with_neighbours;
// reproducible.c
algorithm reproducible_at_root, reproducible_everywhere, reproducible_in_shares, reproducible_scan;
// inter.c
algorithm bcast_inter, reduce_inter, allreduce_inter, reduce_scatter_inter;

// Parts that several of them share.
void plan_allreduce(struct plan *plan, struct span input, struct span output);
void plan_keep_own_share(struct plan *plan, struct span all);
void plan_reduce_reproducibly(struct plan *plan, struct span input, struct span output, int root);
