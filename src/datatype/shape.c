#include "datatype/shape.h"

#include "base/memory.h"

static struct shape *shape_retain(struct shape *shape)
{
    if (shape)
        shape->references++;
    return shape;
}

void shape_release(struct shape *shape)
{
    if (!shape || --shape->references > 0)
        return;
    shape_release(shape->child);
    for (int64_t i = 0; shape->children && i < shape->count; i++)
        shape_release(shape->children[i]);
    free(shape->displacements);
    free(shape->starts);
    free(shape->children);
    free(shape);
}

static int depth_of(const struct shape *shape)
{
    return shape ? shape->depth : 0;
}

static bool is_strided(const struct shape *shape)
{
    return shape && !shape->displacements;
}

struct shape pattern_tile(struct pattern pattern, int64_t stride)
{
    const struct shape *inner = pattern.shape;
    int64_t period = 0;
    if (is_strided(inner) && !__builtin_mul_overflow(inner->count, inner->stride, &period) &&
        period == stride)
        return *inner;
    return (struct shape){
        .stride = stride, .block_bytes = pattern.bytes, .child = pattern.shape, .depth = depth_of(inner) + 1};
}

struct pattern pattern_repeat(struct pattern pattern, int64_t count, int64_t stride)
{
    struct pattern whole = {NULL, pattern.displacement, pattern.bytes * count};
    if (count == 1) {
        whole.shape = shape_retain(pattern.shape);
    } else if (pattern.shape || stride != pattern.bytes) {
        struct shape tiled = pattern_tile(pattern, stride);
        tiled.references = 1;
        tiled.count = whole.bytes / tiled.block_bytes;
        shape_retain(tiled.child);
        whole.shape = duplicate(&tiled, sizeof tiled);
    }
    return whole;
}

static bool are_alike(const struct pattern *a, const struct pattern *b)
{
    const struct shape *x = a->shape, *y = b->shape;
    return a->bytes == b->bytes && (x == y || (is_strided(x) && is_strided(y) && x->count == y->count &&
                                               x->stride == y->stride && x->child == y->child));
}

static bool all_alike(const struct pattern *parts, int64_t count)
{
    for (int64_t i = 1; i < count; i++)
        if (!are_alike(&parts[0], &parts[i]))
            return false;
    return true;
}

static bool evenly_spaced(const struct pattern *parts, int64_t count)
{
    for (int64_t i = 2; i < count; i++)
        if (parts[i].displacement - parts[i - 1].displacement !=
            parts[1].displacement - parts[0].displacement)
            return false;
    return true;
}

static bool runs_touch(const struct pattern *before, const struct pattern *after)
{
    return !before->shape && !after->shape && before->displacement + before->bytes == after->displacement;
}

// Returns how many parts are left. Blocks of one size have faster kernels than blocks of many, so a few that
// happen to touch stay apart.
static int64_t merge_runs(struct pattern *parts, int64_t count)
{
    enum { LONG_RUN_BYTES = 64, RUNS_WORTH_MERGING = 4 };
    int64_t runs = 1;
    for (int64_t i = 1; i < count; i++)
        runs += !runs_touch(&parts[i - 1], &parts[i]);
    if (runs > 1 && runs * RUNS_WORTH_MERGING > count && parts[0].bytes < LONG_RUN_BYTES &&
        all_alike(parts, count))
        return count;
    int64_t last = 0;
    for (int64_t i = 1; i < count; i++) {
        if (runs_touch(&parts[last], &parts[i]))
            parts[last].bytes += parts[i].bytes;
        else
            parts[++last] = parts[i];
    }
    return last + 1;
}

static void list_unlike_blocks(struct shape *shape, const struct pattern *parts)
{
    shape->starts = allocate_zeroed((size_t)shape->count + 1, sizeof *shape->starts);
    for (int64_t i = 0; i < shape->count; i++) {
        shape->starts[i + 1] = shape->starts[i] + parts[i].bytes;
        if (!parts[i].shape)
            continue;
        if (!shape->children)
            shape->children = allocate_zeroed((size_t)shape->count, sizeof(struct shape *));
        shape->children[i] = shape_retain(parts[i].shape);
        shape->depth = (int)larger(shape->depth, parts[i].shape->depth + 1);
    }
}

static struct pattern list_blocks(const struct pattern *parts, int64_t count, bool alike)
{
    struct shape *shape = allocate(sizeof *shape);
    *shape = (struct shape){.references = 1, .count = count, .depth = depth_of(parts[0].shape) + 1};
    shape->displacements = allocate((size_t)count * sizeof *shape->displacements);
    for (int64_t i = 0; i < count; i++)
        shape->displacements[i] = parts[i].displacement - parts[0].displacement;
    if (alike) {
        shape->block_bytes = parts[0].bytes;
        shape->child = shape_retain(parts[0].shape);
    } else {
        list_unlike_blocks(shape, parts);
    }
    return (struct pattern){shape, parts[0].displacement, shape_start(shape, count)};
}

struct pattern pattern_join(struct pattern *parts, int64_t count)
{
    count = merge_runs(parts, count);
    if (count == 1)
        return parts[0];
    bool alike = all_alike(parts, count);
    struct pattern whole =
        alike && evenly_spaced(parts, count)
            ? pattern_repeat(parts[0], count, parts[1].displacement - parts[0].displacement)
            : list_blocks(parts, count, alike);
    for (int64_t i = 0; i < count; i++)
        shape_release(parts[i].shape);
    return whole;
}
