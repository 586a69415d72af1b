// Messages from rank 0 to rank 1, and what they cost by the test driver's count.
#pragma once

#include "gpu.h"

// NVIDIA's driver counts nothing.
static inline struct driver_counts counts_now(void)
{
    return DRIVER(test_driver_counts) ? DRIVER(test_driver_counts)() : (struct driver_counts){0};
}

static inline struct driver_counts counts_since(struct driver_counts before)
{
    struct driver_counts after = counts_now();
    for (size_t i = 0; i < sizeof after / sizeof(long); i++)
        ((long *)&after)[i] -= ((long *)&before)[i];
    return after;
}

// Returns what it added to this rank's counts.
static inline struct driver_counts transfer(const struct array *array, int count, MPI_Datatype type)
{
    struct driver_counts before = counts_now();
    if (rank == 0)
        MPI_Send(array->at, count, type, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(array->at, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return counts_since(before);
}

static inline struct driver_counts transfer_whole(struct array *array)
{
    array_expect(array, 0, array->count, 0);
    return transfer(array, (int)array->count, MPI_INT);
}
