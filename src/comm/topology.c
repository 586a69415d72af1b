#include "comm/topology.h"

#include "base/memory.h"

struct topology *topology_new(int kind, size_t integers)
{
    struct topology *topology = allocate_zeroed(1, sizeof *topology + integers * sizeof(int));
    topology->kind = kind;
    topology->references = 1;
    return topology;
}

int *topology_store(struct topology *topology, const int *values, int count)
{
    int *place = topology->storage + topology->stored;
    topology->stored += count;
    if (values && count > 0)
        memcpy(place, values, (size_t)count * sizeof *place);
    return place;
}

struct topology *topology_retain(struct topology *topology)
{
    if (topology)
        topology->references++;
    return topology;
}

void topology_release(struct topology *topology)
{
    if (topology && --topology->references == 0)
        free(topology);
}

struct topology *topology_new_grid(int dimensions, const int *lengths, const int *periodic, int rank)
{
    struct topology *grid = topology_new(MPI_CART, 4 * (size_t)dimensions);
    grid->dimensions = dimensions;
    grid->lengths = topology_store(grid, lengths, dimensions);
    grid->periodic = topology_store(grid, periodic, dimensions);
    int *neighbours = topology_store(grid, NULL, 2 * dimensions);
    for (int i = 0; i < 2 * dimensions; i++)
        neighbours[i] = grid_shift(grid, rank, i / 2, i % 2 ? 1 : -1);
    grid->neighbours = (struct neighbours){2 * dimensions, 2 * dimensions, neighbours, neighbours, true};
    return grid;
}

void grid_coordinates(const struct topology *grid, int rank, int *coordinates)
{
    for (int dimension = grid->dimensions; dimension-- > 0; rank /= grid->lengths[dimension])
        coordinates[dimension] = rank % grid->lengths[dimension];
}

int grid_shift(const struct topology *grid, int rank, int dimension, int64_t steps)
{
    int stride = 1, length = grid->lengths[dimension];
    for (int later = dimension + 1; later < grid->dimensions; later++)
        stride *= grid->lengths[later];
    int from = rank / stride % length;
    int64_t to = from + steps;
    if (grid->periodic[dimension] && (to < 0 || to >= length))
        to = (to % length + length) % length;
    return to >= 0 && to < length ? rank + ((int)to - from) * stride : MPI_PROC_NULL;
}
