// A search over the divisors, largest factor first.
#include "comm/factors.h"

#include "base/compiler.h"

#include <string.h>

// An int has at most 1,600 divisors, and fewer than 31 prime factors.
enum { DIVISORS_MAX = 1600, FACTORS_MAX = 31 };

struct factor_search {
    int divisors[DIVISORS_MAX], divisor_count;
    int count, trial[FACTORS_MAX];
    int *best, best_spread;
};

static void list_divisors(struct factor_search *search, int product)
{
    for (int divisor = 1; divisor <= product / divisor; divisor++)
        if (product % divisor == 0)
            search->divisors[search->divisor_count++] = divisor;
    for (int i = search->divisor_count; i-- > 0;)
        if (product / search->divisors[i] != search->divisors[i])
            search->divisors[search->divisor_count++] = product / search->divisors[i];
}

// Stops multiplying above INT32_MAX, so it cannot overflow.
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT32_MAX)
        result *= base;
    return result;
}

// If two results have the same spread, the one whose last factors are larger wins.
static void consider_trial(struct factor_search *search)
{
    int last = search->count - 1, spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread < search->best_spread || search->trial[last] > search->best[last]) {
        search->best_spread = spread;
        memcpy(search->best, search->trial, (size_t)search->count * sizeof(int));
    }
}

static void try_factors(struct factor_search *search, int position, int rest, int largest)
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
    struct factor_search search = {
        .count = (int)smaller(count, FACTORS_MAX), .best = factors, .best_spread = INT32_MAX};
    for (int i = 0; i < count; i++)
        factors[i] = 1;
    list_divisors(&search, product);
    if (count > 0)
        try_factors(&search, 0, product, product);
}
