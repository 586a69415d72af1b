#include "datatype/dataloop.h"

#include "base/memory.h"

// Types that share a dataloop may be destroyed by different workers.
static int64_t add_references(struct dataloop *loop, int64_t more)
{
    if (unlikely(objects_are_shared))
        return atomic_fetch_add(&loop->references, more) + more;
    int64_t count = atomic_load_explicit(&loop->references, memory_order_relaxed) + more;
    atomic_store_explicit(&loop->references, count, memory_order_relaxed);
    return count;
}

static struct dataloop *dataloop_retain(struct dataloop *loop)
{
    if (loop)
        add_references(loop, 1);
    return loop;
}

void dataloop_release(struct dataloop *loop)
{
    if (!loop || add_references(loop, -1) > 0)
        return;
    dataloop_release(loop->child);
    for (int64_t i = 0; loop->children && i < loop->count; i++)
        dataloop_release(loop->children[i]);
    free(loop->children);
    free(loop);
}

static int depth_of(const struct dataloop *loop)
{
    return loop ? loop->depth : 0;
}

static bool is_strided(const struct dataloop *loop)
{
    return loop && !loop->displacements;
}

struct dataloop pattern_tile(struct pattern pattern, int64_t stride)
{
    const struct dataloop *inner = pattern.loop;
    int64_t period = 0;
    if (is_strided(inner) && !__builtin_mul_overflow(inner->count, inner->stride, &period) &&
        period == stride)
        return (struct dataloop){.count = inner->count,
                                 .stride = inner->stride,
                                 .block_bytes = inner->block_bytes,
                                 .child = inner->child,
                                 .depth = inner->depth};
    return (struct dataloop){
        .stride = stride, .block_bytes = pattern.bytes, .child = pattern.loop, .depth = depth_of(inner) + 1};
}

struct pattern pattern_repeat(struct pattern pattern, int64_t count, int64_t stride)
{
    struct pattern whole = {NULL, pattern.displacement, pattern.bytes * count};
    if (count == 1) {
        whole.loop = dataloop_retain(pattern.loop);
    } else if (pattern.loop || stride != pattern.bytes) {
        struct dataloop tiled = pattern_tile(pattern, stride);
        tiled.references = 1;
        tiled.count = tiled.child == pattern.loop ? count : count * pattern.loop->count;
        dataloop_retain(tiled.child);
        whole.loop = allocate(sizeof tiled);
        *whole.loop = tiled;
    }
    return whole;
}

static inline bool are_alike(const struct pattern *a, const struct pattern *b)
{
    const struct dataloop *x = a->loop, *y = b->loop;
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
    return !before->loop && !after->loop && before->displacement + before->bytes == after->displacement;
}

// Returns how many parts are left. Blocks of one size have faster kernels than blocks of many, so a few that
// happen to touch stay apart.
static int64_t merge_runs(struct pattern *parts, int64_t count, bool alike)
{
    enum { LONG_RUN_BYTES = 64, RUNS_WORTH_MERGING = 4 };
    if (alike && parts[0].bytes < LONG_RUN_BYTES) {
        int64_t enough = count / RUNS_WORTH_MERGING + 1 + (count < RUNS_WORTH_MERGING), runs = 1;
        for (int64_t i = 1; i < count && runs < enough; i++)
            runs += !runs_touch(&parts[i - 1], &parts[i]);
        if (runs == enough)
            return count;
    }
    int64_t last = 0;
    for (int64_t i = 1; i < count; i++) {
        if (runs_touch(&parts[last], &parts[i]))
            parts[last].bytes += parts[i].bytes;
        else
            parts[++last] = parts[i];
    }
    return last + 1;
}

static void list_unlike_blocks(struct dataloop *loop, const struct pattern *parts)
{
    loop->starts = loop->displacements + loop->count;
    loop->starts[0] = 0;
    for (int64_t i = 0, count = loop->count, start = 0; i < count; i++) {
        loop->starts[i + 1] = start += parts[i].bytes;
        if (!parts[i].loop)
            continue;
        if (!loop->children)
            loop->children = allocate_zeroed((size_t)loop->count, sizeof(struct dataloop *));
        loop->children[i] = dataloop_retain(parts[i].loop);
        loop->depth = (int)larger(loop->depth, parts[i].loop->depth + 1);
    }
}

static struct pattern list_blocks(const struct pattern *parts, int64_t count, bool alike)
{
    size_t numbers = (size_t)(alike ? count : 2 * count + 1);
    struct dataloop *loop = allocate(sizeof *loop + numbers * sizeof(int64_t));
    *loop = (struct dataloop){.references = 1, .count = count, .depth = depth_of(parts[0].loop) + 1};
    loop->displacements = (int64_t *)(loop + 1);
    for (int64_t i = 0; i < count; i++)
        loop->displacements[i] = parts[i].displacement - parts[0].displacement;
    if (alike) {
        loop->block_bytes = parts[0].bytes;
        loop->child = dataloop_retain(parts[0].loop);
    } else {
        list_unlike_blocks(loop, parts);
    }
    return (struct pattern){loop, parts[0].displacement, dataloop_start(loop, count)};
}

struct pattern pattern_join(struct pattern *parts, int64_t count)
{
    bool alike = all_alike(parts, count);
    int64_t given = count;
    count = merge_runs(parts, count, alike);
    if (count == 1)
        return parts[0];
    if (count < given)
        alike = all_alike(parts, count);
    struct pattern whole =
        alike && evenly_spaced(parts, count)
            ? pattern_repeat(parts[0], count, parts[1].displacement - parts[0].displacement)
            : list_blocks(parts, count, alike);
    bool has_children = alike ? parts[0].loop != NULL : whole.loop->children != NULL;
    for (int64_t i = 0; has_children && i < count; i++)
        dataloop_release(parts[i].loop);
    return whole;
}
