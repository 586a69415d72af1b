#include "io/view.h"

#include "io/disk.h"

#include <inttypes.h>

// The span of the filetypes from the first to the last that a range touches.
static void span_filetypes(const struct view *view, int64_t offset, int64_t bytes, __int128 *start,
                           __int128 *end)
{
    const struct datatype *filetype = view->filetype;
    __int128 origin = (__int128)view->displacement + filetype->true_lower_bound;
    __int128 first = origin + (__int128)(offset / filetype->size) * filetype->extent;
    __int128 last = origin + (__int128)((offset + bytes - 1) / filetype->size) * filetype->extent;
    *start = first < last ? first : last;
    *end = (first < last ? last : first) + filetype->true_extent;
}

static bool range_fits(const struct view *view, int64_t offset, int64_t bytes)
{
    __int128 start = 0, end = 0;
    if (offset > FILE_BYTES_MAX - bytes)
        return false;
    span_filetypes(view, offset, bytes, &start, &end);
    return start >= 0 && end <= FILE_BYTES_MAX;
}

status view_check_range(const struct view *view, int64_t offset, int64_t bytes)
{
    if (bytes > 0 && view->filetype->size == 0)
        return fail(MPI_ERR_ARG, "the view is empty, and cannot hold %" PRId64 " bytes", bytes);
    if (bytes > 0 && !range_fits(view, offset, bytes))
        return fail(MPI_ERR_ARG,
                    "%" PRId64 " bytes from byte %" PRId64 " of the view on lie outside any possible file",
                    bytes, offset);
    return OK;
}

static bool note_displacement(void *noted, int64_t displacement, UNUSED int64_t bytes)
{
    *(int64_t *)noted = displacement;
    return false;
}

int64_t view_position(const struct view *view, int64_t offset)
{
    int64_t displacement = 0;
    datatype_each_run(view->filetype, offset, 1, note_displacement, &displacement);
    return view->displacement + displacement;
}

bool view_ascends(const struct view *view, int64_t offset, int64_t bytes)
{
    const struct datatype *filetype = view->filetype;
    return bytes == 0 || (!filetype->nonmonotonic && (filetype->extent >= filetype->true_extent ||
                                                      offset % filetype->size + bytes <= filetype->size));
}

int64_t view_bytes_before(const struct view *view, int64_t offset, int64_t bytes, int64_t position)
{
    int64_t low = 0, high = bytes;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (view_position(view, offset + middle) < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void view_span(const struct view *view, int64_t offset, int64_t bytes, int64_t *start, int64_t *end)
{
    if (view_ascends(view, offset, bytes)) {
        *start = view_position(view, offset);
        *end = view_position(view, offset + bytes - 1) + 1;
    } else {
        __int128 lowest = 0, highest = 0;
        span_filetypes(view, offset, bytes, &lowest, &highest);
        *start = (int64_t)lowest;
        *end = (int64_t)highest;
    }
}

static bool count_down(void *allowed, UNUSED int64_t displacement, UNUSED int64_t bytes)
{
    return --*(int64_t *)allowed >= 0;
}

bool view_has_more_runs(const struct view *view, int64_t offset, int64_t bytes, int64_t than)
{
    datatype_each_run(view->filetype, offset, bytes, count_down, &than);
    return than < 0;
}

int64_t view_end(const struct view *view, int64_t size)
{
    const struct datatype *filetype = view->filetype;
    int64_t room = size - view->displacement - filetype->true_lower_bound, bytes = 0;
    if (room <= 0 || filetype->size == 0)
        return 0;
    if (__builtin_mul_overflow(filetype->extent > 0 ? room / filetype->extent + 1 : 1, filetype->size,
                               &bytes))
        bytes = FILE_BYTES_MAX;
    return view_bytes_before(view, 0, bytes, size);
}
