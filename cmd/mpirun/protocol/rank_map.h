// The host and program of each rank, compressed into a few rules for sending down the tree.
#pragma once

#include "mpirun/codec.h"

struct launch_rank {
    int32_t host, app;
};

// Consecutive ranks of one program. They go to `hosts` hosts in turn, from `first` on, `each` at a time.
struct rank_run {
    int32_t count, app, first, hosts, each;
};

struct rank_map {
    int32_t host_count, run_count;
    int32_t *hosts; // the tree's numbers, in the order of their first ranks; runs count by this order
    struct rank_run *runs;
};

// The caller frees both arrays.
struct rank_map rank_map_of(const struct launch_rank *ranks, int count);

void code_rank_map(struct codec *codec, struct rank_map *map);

// The caller frees the result. NULL unless the map has exactly the job's ranks, on hosts below `host_limit`.
struct launch_rank *rank_map_expand(const struct rank_map *map, int rank_count, int app_count,
                                    int host_limit);
