// Where the job's ranks are, in the terms of PMI and PMIx: a "node" is a host that has ranks, and nodes are
// numbered in the order of their first ranks.
#pragma once

struct node_layout {
    int node_count;
    int *node_of, *local_rank_of; // by rank
    int *host_of_node;
};

// The first call computes the layout.
const struct node_layout *node_layout(void);

// The value of PMI_process_mapping, which the caller frees.
char *node_layout_as_vector(void);
