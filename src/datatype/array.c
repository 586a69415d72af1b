// Parts of multidimensional arrays. Both kinds are built from the fastest dimension outwards.
#include "base/memory.h"
#include "datatype/builder.h"
#include "datatype/contents.h"

#include <inttypes.h>

// Of a dimension's `size` indices: `count` blocks of `length`, `period` apart from `start` on, and then a
// shorter one of `tail`.
struct dimension_part {
    int64_t size, start, length, count, period, tail;
};

static status check_order(int64_t order)
{
    return order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN
               ? OK
               : fail(MPI_ERR_ARG, "the order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
}

status build_subarray(const int64_t *values, struct datatype *old, struct datatype **type)
{
    int64_t dimensions = values[0];
    const int64_t *sizes = values + 1, *lengths = sizes + dimensions, *starts = lengths + dimensions;
    for (int64_t i = 0; i < dimensions; i++)
        if (sizes[i] < 0 || lengths[i] < 0 || starts[i] < 0 || starts[i] > sizes[i] - lengths[i])
            return fail(MPI_ERR_ARG,
                        "dimension %" PRId64 " has size %" PRId64 ", and cannot hold %" PRId64
                        " elements from index %" PRId64 " on",
                        i, sizes[i], lengths[i], starts[i]);
    int64_t order = starts[dimensions];
    TRY(check_order(order));
    struct builder builder = {0};
    int64_t unit = old->extent;
    wide_int first = 0;
    builder_add(&builder, 0, old, 1, 0);
    for (int64_t step = 0; step < dimensions; step++) {
        int64_t i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        first += (wide_int)starts[i] * unit;
        if (lengths[i] != 1 || step == dimensions - 1)
            builder_repeat(&builder, step == dimensions - 1 ? first : 0, lengths[i], unit);
        builder.overflows |= __builtin_mul_overflow(unit, sizes[i], &unit);
        if (builder.overflows)
            break;
    }
    builder_resize(&builder, 0, unit);
    return builder_finish(&builder, type);
}

// Gives a type with the extent of the whole dimension.
static status select_dimension(const struct dimension_part *part, const struct datatype *old,
                               struct datatype **type)
{
    wide_int unit = old->extent;
    struct builder builder = {0};
    builder_add(&builder, 0, old, part->length, unit);
    builder_repeat(&builder, part->start * unit, part->count, part->period * unit);
    if (part->tail > 0)
        builder_add(&builder, (part->start + part->count * part->period) * unit, old, part->tail, unit);
    builder_resize(&builder, 0, part->size * unit);
    return builder_finish(&builder, type);
}

static status select_all(const struct dimension_part *parts, int64_t dimensions, int64_t order,
                         struct datatype *old, struct datatype **type)
{
    TRY(check_order(order));
    struct datatype *inner = object_add_handle(&old->object);
    for (int64_t i = 0; i < dimensions; i++) {
        struct datatype *outer = NULL;
        status error = select_dimension(&parts[order == MPI_ORDER_C ? dimensions - 1 - i : i], inner, &outer);
        object_drop_handle(&inner->object);
        TRY(error);
        inner = outer;
    }
    *type = inner;
    return OK;
}

static status find_block_length(int64_t size, int64_t distribution, int64_t argument, int64_t processes,
                                int64_t *length)
{
    int64_t share = size / processes + (size % processes != 0);
    if (distribution == MPI_DISTRIBUTE_NONE) {
        *length = larger(size, 1);
        return processes == 1
                   ? OK
                   : fail(MPI_ERR_ARG, "a dimension with MPI_DISTRIBUTE_NONE has %" PRId64 " processes",
                          processes);
    }
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return fail(MPI_ERR_ARG, "a distribution is not one of the MPI_DISTRIBUTE constants");
    if (argument == DEFAULT_BLOCK)
        argument = distribution == MPI_DISTRIBUTE_BLOCK ? larger(share, 1) : 1;
    if (argument < 1)
        return fail(MPI_ERR_ARG, "a distribution argument is not positive (%" PRId64 ")", argument);
    if (distribution == MPI_DISTRIBUTE_BLOCK && argument < share)
        return fail(MPI_ERR_ARG,
                    "%" PRId64 " blocks of %" PRId64 " do not cover a dimension of size %" PRId64, processes,
                    argument, size);
    *length = argument;
    return OK;
}

// Every distribution is a cyclic one, with a suitable length of block.
static struct dimension_part cyclic_part(int64_t size, int64_t length, int64_t processes, int64_t coordinate)
{
    int64_t whole_blocks = size / length;
    return (struct dimension_part){.size = size,
                                   .start = coordinate * length,
                                   .length = length,
                                   .count =
                                       whole_blocks / processes + (coordinate < whole_blocks % processes),
                                   .period = processes * length,
                                   .tail = coordinate == whole_blocks % processes ? size % length : 0};
}

status build_darray(const int64_t *values, struct datatype *old, struct datatype **type)
{
    int64_t ranks = values[0], rank = values[1], dimensions = values[2], grid = 1;
    const int64_t *sizes = values + 3, *distributions = sizes + dimensions;
    const int64_t *arguments = distributions + dimensions, *processes = arguments + dimensions;
    if (ranks < 1)
        return fail(MPI_ERR_ARG, "the number of processes is not positive (%" PRId64 ")", ranks);
    if (rank < 0 || rank >= ranks)
        return fail(MPI_ERR_RANK, "rank %" PRId64 " is not among %" PRId64 " processes", rank, ranks);
    SCOPED struct dimension_part *parts = allocate_zeroed((size_t)dimensions, sizeof *parts);
    for (int64_t i = dimensions - 1; i >= 0 && grid <= ranks; grid *= processes[i--]) {
        int64_t length = 1;
        if (sizes[i] < 0 || processes[i] < 1)
            return fail(MPI_ERR_ARG, "dimension %" PRId64 " has size %" PRId64 " and %" PRId64 " processes",
                        i, sizes[i], processes[i]);
        TRY(find_block_length(sizes[i], distributions[i], arguments[i], processes[i], &length));
        parts[i] = cyclic_part(sizes[i], length, processes[i], rank / grid % processes[i]);
    }
    if (grid != ranks)
        return fail(MPI_ERR_ARG, "the process grid does not have %" PRId64 " processes", ranks);
    return select_all(parts, dimensions, processes[dimensions], old, type);
}
