// A communicator's virtual topology. Duplicates share it, and it never changes.
#pragma once

#include "comm/comm.h"

struct topology {
    int kind; // MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH
    _Atomic int references;
    struct neighbours neighbours;
    union {
        struct {
            int dimensions;
            const int *lengths, *periodic;
        };
        struct {
            int node_count;
            const int *index, *edges;
        };
        struct {
            bool weighted;
            const int *source_weights, *destination_weights;
        };
    };
    int stored;
    int storage[]; // for all the arrays
};

// Allocates `storage` for this many integers.
struct topology *topology_new(int kind, size_t integers);

// Takes the next `count` integers of `storage`, and fills them from `values` unless that is NULL.
int *topology_store(struct topology *topology, const int *values, int count);

// Both accept NULL.
struct topology *topology_retain(struct topology *topology);
void topology_release(struct topology *topology);

// A grid in row-major order, with the neighbours of `rank`.
struct topology *topology_new_grid(int dimensions, const int *lengths, const int *periodic, int rank);
void grid_coordinates(const struct topology *grid, int rank, int *coordinates);

// The rank that lies `steps` from `rank` in one dimension, or MPI_PROC_NULL past an edge.
int grid_shift(const struct topology *grid, int rank, int dimension, int64_t steps);
