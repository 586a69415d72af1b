#include "rma/span.h"

#include <inttypes.h>

struct coverage {
    const struct regions *regions;
    uint64_t base;
    bool whole;
};

static bool cover_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct coverage *coverage = subject;
    coverage->whole =
        regions_cover(coverage->regions, coverage->base + (uint64_t)displacement, (uint64_t)bytes);
    return coverage->whole;
}

bool span_is_exposed(const struct window *window, int64_t offset, int64_t count, const struct datatype *type,
                     struct rma_span *span)
{
    if (!span_of(offset, count, type, span))
        return false;
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return span_fits(*span, window->bytes);
    if (regions_cover(&window->attached, (uint64_t)span->first, (uint64_t)span->bytes))
        return true;
    // A datatype's holes may lie between regions.
    struct coverage coverage = {&window->attached, (uint64_t)offset, false};
    if (!type->contiguous)
        datatype_each_run(type, 0, count * type->size, cover_run, &coverage);
    return coverage.whole;
}

status span_outside_window(const struct window_member *target, struct rma_span span)
{
    const char *label = window_label(target->window);
    if (target->window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_RANGE,
                    "%" PRId64 " bytes at address %#" PRIx64 " are not all attached by rank %d to %s",
                    span.bytes, (uint64_t)span.first, target->rank, label);
    return fail(MPI_ERR_RMA_RANGE,
                "%" PRId64 " bytes at offset %" PRId64 " lie outside the %" PRId64
                " bytes that rank %d has in %s",
                span.bytes, span.first, target->size, target->rank, label);
}

status span_outside_epoch(const struct window_member *target, struct rma_span span, const char *why)
{
    return fail(MPI_ERR_RMA_SYNC,
                "the access to %" PRId64 " bytes at offset %" PRId64
                " of rank %d in %s is outside an epoch: %s",
                span.bytes, span.first, target->rank, window_label(target->window), why);
}
