#include "coll/shm/pool.h"

#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

// Each segment is a mapping, and Linux allows a process 65,530 of those.
enum { SEGMENTS_MAX = 16384, SPARES_MAX = 4, BUDGET_BYTES = 8 << 20, PAGE_BYTES = 4096 };

struct segment_pool {
    struct list holders; // segments whose buffers have pages, least recently grown first
    int64_t held_bytes;
    int count, spare_count;
    struct coll_segment *spares[SPARES_MAX]; // oldest first
};

static struct segment_pool *pool_of(struct worker *worker)
{
    if (!worker->segments) {
        worker->segments = allocate_zeroed(1, sizeof *worker->segments);
        list_init(&worker->segments->holders);
    }
    return worker->segments;
}

// ---- Pages

static int64_t held_by(const struct coll_segment *segment)
{
    const int64_t *used = segment->used;
    return 2 * used[USE_HALF] + used[USE_QUEUE] + used[USE_TRADED] + used[USE_SLOTS];
}

static void stop_counting(struct segment_pool *pool, struct coll_segment *segment)
{
    if (held_by(segment))
        list_remove(&segment->link);
    pool->held_bytes -= held_by(segment);
}

static bool buffers_are_idle(const struct coll_segment *segment)
{
    if (segment->state && segment->state->blocking)
        return false;
    progress needed = segment->used[USE_SLOTS] ? progress_at(segment, 0) : segment->passed_by_all;
    for (size_t i = 0; i < LENGTH(segment->free_at); i++)
        needed = progress_reaches(needed, segment->free_at[i]) ? needed : segment->free_at[i];
    for (int rank = 0; rank < segment->size; rank++)
        if (!progress_reaches(atomic_load_explicit(&segment->areas[rank].progress, memory_order_acquire),
                              needed))
            return false;
    return !segment->used[USE_SLOTS] || segment_agrees_with_neighbours(segment);
}

// The first and last pages are shared with other fields, and stay.
static void release_slots(struct coll_segment *segment)
{
    struct rank_area *area = &segment->areas[segment->rank];
    int64_t page = sysconf(_SC_PAGESIZE);
    intptr_t start = round_up((intptr_t)area->slots, page), end = (intptr_t)(area + 1) & -page;
    segment->audited = segment->call;
    atomic_store(&area->released_before, segment->call);
    if (start < end)
        madvise((void *)start, (size_t)(end - start), MADV_REMOVE);
}

// The segment stays usable: its buffers get fresh pages when they are next touched.
static void release_pages(struct segment_pool *pool, struct coll_segment *segment)
{
    if (segment->used[USE_HALF])
        madvise(segment->halves + (int64_t)segment->rank * 2 * HALF_BYTES, (size_t)2 * HALF_BYTES,
                MADV_REMOVE);
    if (segment->used[USE_QUEUE])
        madvise(queue_of(segment, segment->rank), QUEUE_BYTES, MADV_REMOVE);
    if (segment->used[USE_TRADED])
        madvise(segment->traded + (size_t)segment->held * HALF_BYTES, HALF_BYTES, MADV_REMOVE);
    if (segment->used[USE_SLOTS])
        release_slots(segment);
    stop_counting(pool, segment);
    memset(segment->used, 0, sizeof segment->used);
}

void pool_count_use(struct coll_segment *segment, enum buffer_use use, int64_t bytes)
{
    struct segment_pool *pool = pool_of(segment->worker);
    stop_counting(pool, segment);
    segment->used[use] = round_up(bytes, PAGE_BYTES);
    pool->held_bytes += held_by(segment);
    list_append(&pool->holders, &segment->link);
    list_each_safely(link, &pool->holders) {
        struct coll_segment *holder = container_of(link, struct coll_segment, link);
        if (pool->held_bytes <= BUDGET_BYTES)
            break;
        if (buffers_are_idle(holder))
            release_pages(pool, holder);
    }
}

// ---- Segments

bool pool_add(struct coll_segment *segment)
{
    return ++pool_of(segment->worker)->count <= SEGMENTS_MAX;
}

void segment_free(struct coll_segment *segment)
{
    struct segment_pool *pool = pool_of(segment->worker);
    stop_counting(pool, segment);
    pool->count--;
    if (segment->block.memory && atomic_fetch_sub(users_of(segment), 1) == 1)
        shared_free(&segment->block);
    else if (segment->block.memory)
        shared_unmap(&segment->block);
    free(segment->tree);
    free(segment->tree_in_rank_order);
    free(segment);
}

void pool_take_back(struct coll_segment *segment)
{
    struct segment_pool *pool = pool_of(segment->worker);
    int kept = 0;
    for (int i = 0; i < pool->spare_count; i++)
        if (pool->spares[i] != segment)
            pool->spares[kept++] = pool->spares[i];
    pool->spare_count = kept;
}

void pool_keep(struct coll_segment *segment)
{
    struct segment_pool *pool = pool_of(segment->worker);
    if (pool->spare_count == SPARES_MAX) {
        struct coll_segment *oldest = pool->spares[0];
        pool_take_back(oldest);
        segment_free(oldest);
    }
    segment->state = NULL;
    pool->spares[pool->spare_count++] = segment;
}

struct coll_segment *pool_find(struct worker *worker, uint64_t members)
{
    const struct segment_pool *pool = pool_of(worker);
    struct coll_segment *found = NULL;
    for (int i = 0; i < pool->spare_count; i++)
        if (pool->spares[i]->members == members && (!found || pool->spares[i]->name < found->name))
            found = pool->spares[i];
    return found;
}
