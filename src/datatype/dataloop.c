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

struct dataloop *dataloop_retain(struct dataloop *loop)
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

void dataloop_tile(struct dataloop *tiling, struct dataloop *inner, int64_t bytes, int64_t stride)
{
    int64_t period = 0;
    bool continues = is_strided(inner) && !__builtin_mul_overflow(inner->count, inner->stride, &period) &&
                     period == stride;
    tiling->count = continues ? inner->count : 1;
    tiling->stride = continues ? inner->stride : stride;
    tiling->block_bytes = continues ? inner->block_bytes : bytes;
    tiling->child = continues ? inner->child : inner;
    tiling->depth = depth_of(tiling->child) + 1;
    tiling->displacements = tiling->starts = NULL;
    tiling->children = NULL;
}

struct dataloop *dataloop_repeat(struct dataloop *inner, int64_t bytes, int64_t count, int64_t stride)
{
    struct dataloop *loop = allocate(sizeof *loop);
    dataloop_tile(loop, inner, bytes, stride);
    atomic_init(&loop->references, 1);
    loop->count *= count;
    dataloop_retain(loop->child);
    return loop;
}

// ---- Lists

static int64_t capacity_of(const struct dataloop *list)
{
    return list->starts - list->displacements;
}

struct dataloop *blocks_make_room(struct dataloop *list, int64_t more_blocks)
{
    enum { CAPACITY_MIN = 8 };
    int64_t count = list ? list->count : 0;
    if (list && count + more_blocks <= capacity_of(list))
        return list;
    int64_t capacity = larger(count + more_blocks, larger(2 * count, CAPACITY_MIN));
    struct dataloop *grown = allocate(sizeof *grown + (size_t)(2 * capacity + 1) * sizeof(int64_t));
    int64_t *numbers = (int64_t *)(grown + 1);
    *grown = (struct dataloop){
        .references = 1, .count = count, .displacements = numbers, .starts = numbers + capacity, .depth = 1};
    grown->starts[0] = 0;
    if (!list)
        return grown;
    memcpy(grown->displacements, list->displacements, (size_t)count * sizeof(int64_t));
    memcpy(grown->starts, list->starts, (size_t)(count + 1) * sizeof(int64_t));
    grown->depth = list->depth;
    if (list->children)
        grown->children = reallocate(list->children, (size_t)capacity, sizeof(struct dataloop *));
    free(list);
    return grown;
}

void blocks_add(struct dataloop *list, struct pattern block)
{
    int64_t i = list->count++;
    list->displacements[i] = block.displacement;
    list->starts[i + 1] = list->starts[i] + block.bytes;
    if (block.loop && !list->children)
        list->children = allocate_zeroed((size_t)capacity_of(list), sizeof(struct dataloop *));
    if (list->children)
        list->children[i] = block.loop;
    list->depth = (int)larger(list->depth, depth_of(block.loop) + 1);
}

// For blocks of one size.
static bool are_alike(const struct dataloop *x, const struct dataloop *y)
{
    return x == y || (is_strided(x) && is_strided(y) && x->count == y->count && x->stride == y->stride &&
                      x->child == y->child);
}

// `numbers[0]` must be 0.
static bool evenly_spaced(const int64_t *numbers, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 2; i < count; i++)
        if (numbers[i] - numbers[i - 1] != numbers[1])
            return false;
    return true;
}

static bool all_alike(const struct dataloop *list)
{
    for (int64_t i = 1; list->children && i < list->count; i++)
        if (!are_alike(list->children[0], list->children[i]))
            return false;
    return evenly_spaced(list->starts, list->count + 1);
}

static ALWAYS_INLINE bool continues_run(const struct dataloop *list, int64_t i)
{
    return list->displacements[i] - list->displacements[i - 1] == list->starts[i] - list->starts[i - 1] &&
           !dataloop_child(list, i - 1) && !dataloop_child(list, i);
}

// Blocks of one size have faster kernels than blocks of many, so a few that happen to touch stay apart.
static bool is_better_unmerged(const struct dataloop *list)
{
    enum { LONG_RUN_BYTES = 64, RUNS_WORTH_MERGING = 4 };
    int64_t count = list->count, enough = count / RUNS_WORTH_MERGING + 1 + (count < RUNS_WORTH_MERGING),
            runs = 1;
    for (int64_t i = 1; i < count && runs < enough; i++)
        runs += !continues_run(list, i);
    return list->starts[1] < LONG_RUN_BYTES && runs == enough;
}

// Merges adjoining runs in place, and returns true if there were any.
static bool merge_runs(struct dataloop *list)
{
    int64_t count = list->count, kept = 1;
    while (kept < count && !continues_run(list, kept))
        kept++;
    for (int64_t i = kept + 1; i < count; i++) {
        if (continues_run(list, i))
            continue;
        list->displacements[kept] = list->displacements[i];
        list->starts[kept] = list->starts[i];
        if (list->children)
            list->children[kept] = list->children[i];
        kept++;
    }
    list->starts[kept] = list->starts[count];
    list->count = kept;
    return kept < count;
}

static void keep_only_displacements(struct dataloop *list)
{
    list->block_bytes = list->starts[1];
    list->child = dataloop_child(list, 0);
    for (int64_t i = 1; list->children && i < list->count; i++)
        dataloop_release(list->children[i]);
    free(list->children);
    list->children = NULL;
    list->starts = NULL;
}

struct pattern pattern_of_blocks(struct dataloop *list, int64_t displacement)
{
    bool alike = all_alike(list);
    if (!(alike && is_better_unmerged(list)) && merge_runs(list))
        alike = all_alike(list);
    struct pattern whole = {list, displacement, list->starts[list->count]};
    if (alike && evenly_spaced(list->displacements, list->count)) {
        struct pattern first = {dataloop_child(list, 0), displacement, list->starts[1]};
        whole = pattern_repeat(first, list->count, list->displacements[list->count > 1]);
        dataloop_release(list);
    } else if (alike) {
        keep_only_displacements(list);
    }
    return whole;
}
