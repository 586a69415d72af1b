// Seeded choices, for the tests that make up their own cases.
#pragma once

#include "check.h"

static uint64_t seed;

// Both ends are included.
static inline int pick(int low, int high)
{
    return low + (int)random_below(&seed, (uint64_t)high - (uint64_t)low + 1);
}
