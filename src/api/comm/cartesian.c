#include "api/calls.h"
#include "api/comm/communicators.h"
#include "api/comm/topologies.h"
#include "base/memory.h"
#include "coll/coll.h"
#include "comm/factors.h"

status api_dims_create(int nnodes, int ndims, int *dims)
{
    if (ndims < 0)
        return fail(MPI_ERR_DIMS, "the number of dimensions is negative (%d)", ndims);
    TRY(check_list(dims, ndims, "dimensions"));
    if (nnodes < 1)
        return fail(MPI_ERR_DIMS, "the number of nodes is %d, and should be positive", nnodes);
    int rest = nnodes, open = 0;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] < 0 || (dims[i] > 0 && rest % dims[i] != 0))
            return fail(MPI_ERR_DIMS, "%d nodes cannot be laid out with dimension %d fixed at %d", nnodes, i,
                        dims[i]);
        rest /= dims[i] ? dims[i] : 1;
        open += dims[i] == 0;
    }
    if (open == 0 && rest != 1)
        return fail(MPI_ERR_DIMS, "the fixed dimensions hold %d nodes, not %d", nnodes / rest, nnodes);
    SCOPED int *factors = allocate((size_t)open * sizeof *factors);
    balanced_factors(rest, open, factors);
    for (int i = 0, used = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = factors[used++];
    return OK;
}

// The product stops growing above INT32_MAX, so it cannot overflow.
static status grid_size(int ndims, const int *dims, const int *periods, int64_t *size)
{
    if (ndims < 0)
        return fail(MPI_ERR_DIMS, "the number of dimensions is negative (%d)", ndims);
    TRY(check_list(dims, ndims, "dimensions"));
    TRY(check_list(periods, ndims, "periods"));
    *size = 1;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] < 1)
            return fail(MPI_ERR_DIMS, "dimension %d is %d, and should be positive", i, dims[i]);
        if (*size <= INT32_MAX)
            *size *= dims[i];
    }
    return OK;
}

status api_cart_create(struct comm *comm_old, int ndims, const int *dims, const int *periods,
                       UNUSED bool reorder, struct comm **comm_cart)
{
    int64_t size = 0;
    TRY(grid_size(ndims, dims, periods, &size));
    TRY(comm_of_first_ranks(comm_old, size, comm_cart));
    if (*comm_cart)
        (*comm_cart)->topology = topology_new_grid(ndims, dims, periods, comm_old->rank);
    return OK;
}

status api_cart_map(struct comm *comm, int ndims, const int *dims, const int *periods, int *newrank)
{
    int64_t size = 0;
    TRY(grid_size(ndims, dims, periods, &size));
    return map_to_first_ranks(comm, size, newrank);
}

status api_cartdim_get(struct comm *comm, int *ndims)
{
    TRY(check_topology(comm, MPI_CART));
    *ndims = comm->topology->dimensions;
    return OK;
}

status api_cart_coords(struct comm *comm, int rank, int maxdims, int *coords)
{
    TRY(check_topology(comm, MPI_CART));
    TRY(check_member("the rank", rank, comm->size));
    TRY(check_list(coords, comm->topology->dimensions, "coordinates"));
    if (maxdims < comm->topology->dimensions)
        return fail(MPI_ERR_ARG, "there is room for %d dimensions, and the grid has %d", maxdims,
                    comm->topology->dimensions);
    grid_coordinates(comm->topology, rank, coords);
    return OK;
}

status api_cart_get(struct comm *comm, int maxdims, int *dims, int *periods, int *coords)
{
    TRY(api_cart_coords(comm, comm->rank, maxdims, coords));
    const struct topology *grid = comm->topology;
    TRY(give_integers("dimensions", grid->lengths, grid->dimensions, dims, maxdims));
    return give_integers("periods", grid->periodic, grid->dimensions, periods, maxdims);
}

status api_cart_rank(struct comm *comm, const int *coords, int *rank)
{
    TRY(check_topology(comm, MPI_CART));
    const struct topology *grid = comm->topology;
    TRY(check_list(coords, grid->dimensions, "coordinates"));
    int reached = 0;
    for (int i = 0; i < grid->dimensions; i++) {
        reached = grid_shift(grid, reached, i, coords[i]);
        if (reached == MPI_PROC_NULL)
            return fail(MPI_ERR_ARG,
                        "coordinate %d is %d, but that dimension has length %d and is not periodic", i,
                        coords[i], grid->lengths[i]);
    }
    *rank = reached;
    return OK;
}

status api_cart_shift(struct comm *comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    TRY(check_topology(comm, MPI_CART));
    if (direction < 0 || direction >= comm->topology->dimensions)
        return fail(MPI_ERR_ARG, "there is no direction %d in a grid of %d dimensions", direction,
                    comm->topology->dimensions);
    *rank_source = grid_shift(comm->topology, comm->rank, direction, -(int64_t)disp);
    *rank_dest = grid_shift(comm->topology, comm->rank, direction, disp);
    return OK;
}

// The ranks that have the coordinates of `rank` in all dimensions that are dropped.
struct grid_slice {
    const struct topology *grid;
    const int *remain;
    int rank;
};

static int rank_in_slice(const void *subject, int index)
{
    const struct grid_slice *slice = subject;
    int rank = 0;
    for (int i = slice->grid->dimensions, step = 1; i-- > 0; step *= slice->grid->lengths[i]) {
        int length = slice->grid->lengths[i];
        rank += step * ((slice->remain[i] ? index : slice->rank / step) % length);
        index /= slice->remain[i] ? length : 1;
    }
    return rank;
}

status api_cart_sub(struct comm *comm, const int *remain_dims, struct comm **newcomm)
{
    TRY(check_topology(comm, MPI_CART));
    const struct topology *grid = comm->topology;
    TRY(check_list(remain_dims, grid->dimensions, "dimensions"));
    TRY(coll_barrier(comm));
    SCOPED int *lengths = allocate((size_t)grid->dimensions * sizeof *lengths);
    SCOPED int *periodic = allocate((size_t)grid->dimensions * sizeof *periodic);
    int size = 1, dimensions = 0;
    for (int i = 0; i < grid->dimensions; i++) {
        lengths[dimensions] = grid->lengths[i];
        periodic[dimensions] = grid->periodic[i];
        dimensions += remain_dims[i] != 0;
        size *= remain_dims[i] ? grid->lengths[i] : 1;
    }
    struct comm *slice = comm_for_program(
        comm_subset(comm, size, rank_in_slice, &(struct grid_slice){grid, remain_dims, comm->rank}), comm);
    slice->topology = topology_new_grid(dimensions, lengths, periodic, slice->rank);
    *newcomm = slice;
    return OK;
}
