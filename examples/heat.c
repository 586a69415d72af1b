// Heat spreads through a square plate whose edges are held at zero. Each rank owns a block of the grid, and
// swaps its outer rows and columns with its neighbours at every step.
//
// The plate starts as one arch of a sine in each direction. That shape only shrinks, by a factor that is
// known exactly, so the program can check its own answer.
//
//     mpicc -O2 heat.c -o heat -lm && mpirun -n 4 ./heat [POINTS_PER_SIDE [STEPS]]
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double pi = 3.14159265358979323846;
static const double diffusion = 0.2; // per step and grid spacing squared; above 0.25 the scheme is unstable

// A rank's points, with a border of one point for its neighbours' values.
struct block {
    MPI_Comm grid;
    int points, rows, columns, first_row, first_column;
    int above, below, left, right;
    MPI_Datatype column;
    double *now, *next;
};

static size_t at(const struct block *block, int row, int column)
{
    return (size_t)row * (size_t)(block->columns + 2) + (size_t)column;
}

static double arch(const struct block *block, int row, int column)
{
    double angle = pi / (block->points + 1);
    return sin(angle * (block->first_row + row)) * sin(angle * (block->first_column + column));
}

static void divide_plate(struct block *block, const int sides[2])
{
    int rank = 0, place[2], wraps[2] = {0, 0};
    MPI_Cart_create(MPI_COMM_WORLD, 2, sides, wraps, 1, &block->grid);
    MPI_Comm_rank(block->grid, &rank);
    MPI_Cart_coords(block->grid, rank, 2, place);
    MPI_Cart_shift(block->grid, 0, 1, &block->above, &block->below);
    MPI_Cart_shift(block->grid, 1, 1, &block->left, &block->right);

    block->first_row = block->points * place[0] / sides[0];
    block->first_column = block->points * place[1] / sides[1];
    block->rows = block->points * (place[0] + 1) / sides[0] - block->first_row;
    block->columns = block->points * (place[1] + 1) / sides[1] - block->first_column;
    MPI_Type_vector(block->rows, 1, block->columns + 2, MPI_DOUBLE, &block->column);
    MPI_Type_commit(&block->column);
}

static void fill_block(struct block *block)
{
    block->now = calloc(at(block, block->rows + 2, 0), sizeof(double));
    block->next = calloc(at(block, block->rows + 2, 0), sizeof(double));
    if (!block->now || !block->next) {
        fputs("heat: out of memory\n", stderr);
        exit(1);
    }
    for (int row = 1; row <= block->rows; row++)
        for (int column = 1; column <= block->columns; column++)
            block->now[at(block, row, column)] = arch(block, row, column);
}

// At the plate's edge the neighbour is MPI_PROC_NULL, and the border keeps its zeros.
static void swap_borders(const struct block *block)
{
    int rows = block->rows, columns = block->columns;
    double *now = block->now;
    MPI_Comm grid = block->grid;
    MPI_Request requests[8];
    MPI_Status statuses[8];
    MPI_Irecv(now + at(block, 0, 1), columns, MPI_DOUBLE, block->above, 0, grid, &requests[0]);
    MPI_Irecv(now + at(block, rows + 1, 1), columns, MPI_DOUBLE, block->below, 0, grid, &requests[1]);
    MPI_Irecv(now + at(block, 1, 0), 1, block->column, block->left, 0, grid, &requests[2]);
    MPI_Irecv(now + at(block, 1, columns + 1), 1, block->column, block->right, 0, grid, &requests[3]);
    MPI_Isend(now + at(block, 1, 1), columns, MPI_DOUBLE, block->above, 0, grid, &requests[4]);
    MPI_Isend(now + at(block, rows, 1), columns, MPI_DOUBLE, block->below, 0, grid, &requests[5]);
    MPI_Isend(now + at(block, 1, 1), 1, block->column, block->left, 0, grid, &requests[6]);
    MPI_Isend(now + at(block, 1, columns), 1, block->column, block->right, 0, grid, &requests[7]);
    MPI_Waitall(8, requests, statuses);
}

static void diffuse(struct block *block)
{
    double *now = block->now;
    for (int row = 1; row <= block->rows; row++) {
        for (int column = 1; column <= block->columns; column++) {
            double around = now[at(block, row - 1, column)] + now[at(block, row + 1, column)] +
                            now[at(block, row, column - 1)] + now[at(block, row, column + 1)];
            block->next[at(block, row, column)] =
                (1 - 4 * diffusion) * now[at(block, row, column)] + diffusion * around;
        }
    }
    block->now = block->next;
    block->next = now;
}

static double largest_error(const struct block *block, double height)
{
    double error = 0;
    for (int row = 1; row <= block->rows; row++) {
        for (int column = 1; column <= block->columns; column++) {
            double here = fabs(block->now[at(block, row, column)] - height * arch(block, row, column));
            error = isnan(here) ? INFINITY : fmax(error, here);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, block->grid);
    return error;
}

int main(int argc, char **argv)
{
    int rank = 0, size = 0, sides[2] = {0, 0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, sides);
    long points = argc > 1 ? strtol(argv[1], NULL, 10) : 400,
         steps = argc > 2 ? strtol(argv[2], NULL, 10) : 4000;
    if (points < sides[0] || points > 40000 || steps < 1) {
        if (rank == 0)
            fprintf(stderr, "usage: heat [POINTS_PER_SIDE [STEPS]], with %d to 40000 points\n", sides[0]);
        MPI_Finalize();
        return 2;
    }

    struct block block = {.points = (int)points};
    divide_plate(&block, sides);
    fill_block(&block);
    double start = MPI_Wtime();
    for (long step = 0; step < steps; step++) {
        swap_borders(&block);
        diffuse(&block);
    }
    double seconds = MPI_Wtime() - start;

    double height = pow(1 - 8 * diffusion * pow(sin(pi / (2 * (block.points + 1))), 2), (double)steps);
    double error = largest_error(&block, height);
    int is_right = error < 1e-9;
    if (rank == 0) {
        printf("%ld x %ld points on %d x %d ranks: %ld steps in %.2f s\n", points, points, sides[0], sides[1],
               steps, seconds);
        printf("the peak should fall from 1 to %.6f; the largest error is %.1e: %s\n", height, error,
               is_right ? "correct" : "WRONG");
    }
    free(block.now);
    free(block.next);
    MPI_Type_free(&block.column);
    MPI_Comm_free(&block.grid);
    MPI_Finalize();
    return !is_right;
}
