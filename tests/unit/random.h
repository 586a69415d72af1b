// The same numbers in every run.
#pragma once

#include <stdlib.h>

static unsigned seed = 1;

static inline size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}
