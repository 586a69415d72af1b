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
    if (grid->periodic[dimension])
        to = (to % length + length) % length;
    return to >= 0 && to < length ? rank + ((int)to - from) * stride : MPI_PROC_NULL;
}

// ---- Balanced factors: a search over the divisors, largest factor first

// No int has more divisors, or as many factors above 1.
enum { DIVISORS_MAX = 1600, FACTORS_MAX = 31 };

struct search {
    int divisors[DIVISORS_MAX], divisor_count;
    int count, trial[FACTORS_MAX];
    int *best, best_spread;
};

static void list_divisors(struct search *search, int product)
{
    for (int divisor = 1; divisor <= product / divisor; divisor++)
        if (product % divisor == 0)
            search->divisors[search->divisor_count++] = divisor;
    for (int i = search->divisor_count; i-- > 0;)
        if (product / search->divisors[i] != search->divisors[i])
            search->divisors[search->divisor_count++] = product / search->divisors[i];
}

// Stops growing once it is past every int.
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT32_MAX)
        result *= base;
    return result;
}

// Of two results with one spread, the better has the larger factors at its small end.
static void consider_trial(struct search *search)
{
    int last = search->count - 1, spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread < search->best_spread || search->trial[last] > search->best[last]) {
        search->best_spread = spread;
        memcpy(search->best, search->trial, (size_t)search->count * sizeof(int));
    }
}

static void try_factors(struct search *search, int position, int rest, int largest)
{
    int left = search->count - position;
    if (left == 0) {
        consider_trial(search);
        return;
    }
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= largest; i++) {
        int factor = search->divisors[i];
        if (rest % factor != 0 || power(factor, left) < rest)
            continue;
        search->trial[position] = factor;
        int64_t least_to_win = larger(1, (int64_t)search->trial[0] - search->best_spread);
        if (factor >= least_to_win && power(least_to_win, left - 1) <= rest / factor)
            try_factors(search, position + 1, rest / factor, factor);
    }
}

void balanced_factors(int product, int count, int *factors)
{
    struct search search = {
        .count = (int)smaller(count, FACTORS_MAX), .best = factors, .best_spread = INT32_MAX};
    for (int i = 0; i < count; i++)
        factors[i] = 1;
    list_divisors(&search, product);
    if (count > 0)
        try_factors(&search, 0, product, product);
}
