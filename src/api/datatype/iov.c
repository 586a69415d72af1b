// MPICH's extension that lists a datatype's contiguous segments.
#include "api/calls.h"
#include "api/checks.h"

#include <inttypes.h>

// Laid out as MPIX_Iov, whose base is a displacement.
struct iov_segment {
    int64_t displacement, bytes;
};

// Visits whole segments: runs that adjoin are one segment.
struct iov_walk {
    struct iov_segment open;
    int64_t to_skip, max_count, max_bytes;
    struct iov_segment *list; // or NULL
    int64_t count, bytes;
};

// Returns false once a limit is reached.
static bool close_segment(struct iov_walk *walk)
{
    if (walk->open.bytes == 0 || walk->to_skip-- > 0)
        return true;
    if (walk->count == walk->max_count || walk->open.bytes > walk->max_bytes - walk->bytes)
        return false;
    if (walk->list)
        walk->list[walk->count] = walk->open;
    walk->count++;
    walk->bytes += walk->open.bytes;
    return true;
}

static bool add_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct iov_walk *walk = subject;
    if (displacement != walk->open.displacement + walk->open.bytes) {
        if (!close_segment(walk))
            return false;
        walk->open = (struct iov_segment){displacement, 0};
    }
    walk->open.bytes += bytes;
    return true;
}

static void walk_segments(const struct datatype *type, struct iov_walk *walk)
{
    if (type->size > 0)
        datatype_each_run(type, 0, type->size, add_run, walk);
    close_segment(walk);
}

status api_type_iov_len(struct datatype *type, int64_t max_bytes, int64_t *count, int64_t *bytes)
{
    struct iov_walk walk = {.max_count = INT64_MAX, .max_bytes = max_bytes < 0 ? INT64_MAX : max_bytes};
    walk_segments(type, &walk);
    *count = walk.count;
    if (bytes)
        *bytes = walk.bytes;
    return OK;
}

status api_type_iov(struct datatype *type, int64_t first, void *list, int64_t max_count, int64_t *count)
{
    if (first < 0)
        return fail(MPI_ERR_ARG, "the index of the first segment is negative (%" PRId64 ")", first);
    TRY(check_array(list, max_count, "segments"));
    struct iov_walk walk = {.to_skip = first, .max_count = max_count, .max_bytes = INT64_MAX, .list = list};
    walk_segments(type, &walk);
    *count = walk.count;
    return OK;
}
