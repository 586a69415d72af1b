// ranks: 1 4 7
#include "membership.h"

static int least_spread_of_three(int product)
{
    int least = product;
    for (int a = 1; a * a * a <= product; a++)
        for (int b = a; a * b * b <= product; b++)
            if (product % (a * b) == 0 && product / (a * b) - a < least)
                least = product / (a * b) - a;
    return least;
}

TEST(dimensions_are_as_close_as_can_be)
{
    for (int nodes = 1 + rank; nodes < 3000; nodes += size) {
        int dims[4] = {0, 5, 0, 0};
        MPI_Dims_create(5 * nodes, 4, dims);
        EXPECT(dims[1] == 5 && dims[0] >= dims[2] && dims[2] >= dims[3]);
        EXPECT_EQUAL(dims[0] * dims[2] * dims[3], nodes);
        EXPECT_EQUAL(dims[0] - dims[3], least_spread_of_three(nodes));
    }
}

TEST(of_equal_spreads_the_larger_last_dimension_wins)
{
    int dims[3] = {0};
    MPI_Dims_create(20 * 18 * 14, 3, dims);
    EXPECT(dims[0] == 21 && dims[1] == 16 && dims[2] == 15);
}

TEST(dimensions_are_found_for_the_hardest_numbers)
{
    const int hard[] = {INT32_MAX, 2095133040 /* has the most divisors */, 1 << 30};
    for (int count = 1 + rank; count <= 40; count += size) {
        for (int i = 0; i < 3; i++) {
            int dims[40] = {0}, product = 1;
            MPI_Dims_create(hard[i], count, dims);
            for (int d = 0; d < count; d++)
                product *= dims[d];
            EXPECT_EQUAL(product, hard[i]);
        }
    }
}

TEST(a_grid_is_in_row_major_order_and_leaves_out_spare_ranks)
{
    int columns = size > 1 ? 2 : 1, rows = size / columns, row = rank / columns;
    int dims[] = {rows, columns}, periods[] = {1, 0}, coords[2], below = -1, above = -1;
    MPI_Comm grid, copy, column;
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &grid);
    if (rank >= rows * columns) {
        EXPECT(grid == MPI_COMM_NULL);
        return;
    }
    MPI_Comm_dup(grid, &copy);
    MPI_Comm_free(&grid);
    MPI_Cart_get(copy, 2, dims, periods, coords);
    EXPECT(coords[0] == row && coords[1] == rank % columns && periods[0] && !periods[1]);
    MPI_Cart_shift(copy, 0, 1, &below, &above);
    EXPECT_EQUAL(above, (rank + columns) % (rows * columns));
    MPI_Cart_shift(copy, 1, 1, &below, &above);
    EXPECT_EQUAL(below, rank % columns ? rank - 1 : MPI_PROC_NULL);
    coords[0] -= 3 * rows;
    MPI_Cart_rank(copy, coords, &above);
    EXPECT_EQUAL(above, rank);
    MPI_Cart_sub(copy, (int[]){1, 0}, &column);
    MPI_Cart_shift(column, 0, -1, &below, &above);
    EXPECT_EQUAL(below, (row + 1) % rows);
    expect_peers(column, rank % columns, columns, rows);
    MPI_Comm_free(&copy);
}

TEST(a_graph_gives_any_ranks_neighbours)
{
    int index[8], edges[8], count = -1, neighbour = -1;
    MPI_Comm ring;
    for (int node = 0; node < size; node++) {
        index[node] = node + 1;
        edges[node] = (node + 1) % size;
    }
    MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &ring);
    MPI_Graph_neighbors_count(ring, size - 1, &count);
    MPI_Graph_neighbors(ring, size - 1, 1, &neighbour);
    EXPECT(count == 1 && neighbour == 0);
    expect_peers(ring, 0, 1, size);
}

TEST(edges_named_by_any_rank_reach_both_their_ends)
{
    int source = (rank + 2) % size, degree = 1, destination = (source + 1) % size, weight = 100 + source;
    int in = -1, out = -1, weighted = 0, in_weight = -1;
    MPI_Comm ring;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &degree, &destination, &weight, MPI_INFO_NULL, 0,
                          &ring);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    EXPECT(in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(ring, 1, &source, &in_weight, 1, &destination, &weight);
    EXPECT(source == PREVIOUS && in_weight == 100 + source);
    EXPECT(destination == NEXT && weight == 100 + rank);
    MPI_Comm_free(&ring);
}

TEST(impossible_topologies_are_refused)
{
    int huge[] = {65536, 65536, 65536, 65536}, periods[4] = {0}, count = 0;
    MPI_Comm grid;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 4, huge, periods, 0, &grid), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Cartdim_get(MPI_COMM_WORLD, &count), MPI_ERR_TOPOLOGY);
}
