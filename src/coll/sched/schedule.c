// From a call to its schedule, through the communicator's cache.
#include "coll/sched/schedule.h"

#include "base/memory.h"
#include "coll/sched/algorithms.h"
#include "coll/state.h"

// Enough for a loop over every root of a small communicator. Longer schedules cost little beside their data.
enum { CACHED_SCHEDULES = 24, CACHED_STEPS_MAX = 2048 };

void schedule_release(struct schedule *schedule)
{
    if (--schedule->references > 0)
        return;
    for (int i = 0; i < schedule->block_count; i++)
        buffer_release(&schedule->blocks[i]);
    free(schedule->blocks);
    free(schedule->steps);
    free(schedule);
}

static struct plan plan_for(struct comm *comm, const struct call_shape *shape)
{
    return (struct plan){.shape = *shape,
                         .hosts = *hosts_of(comm),
                         .rank = comm->rank,
                         .remote_size = comm_is_inter(comm) ? comm->peer_count : 0,
                         .neighbours = comm_neighbours(comm)};
}

// ---- The cache, most recently used first. It has one schedule at most for each shape.

static bool shapes_equal(const struct call_shape *a, const struct call_shape *b)
{
    return a->kind == b->kind && a->root == b->root && a->bytes == b->bytes && a->unit == b->unit &&
           a->in_place == b->in_place && a->keeps_rank_order == b->keeps_rank_order &&
           a->has_gaps == b->has_gaps && a->copies_input == b->copies_input && a->sent == b->sent &&
           a->room == b->room && a->lanes == b->lanes && a->algorithm == b->algorithm &&
           a->senders.mask == b->senders.mask && a->senders.first == b->senders.first;
}

static ALWAYS_INLINE struct schedule *cache_find(struct coll_state *state, const struct call_shape *shape)
{
    list_each(link, &state->schedules) {
        struct schedule *schedule = container_of(link, struct schedule, link);
        if (!shapes_equal(&schedule->shape, shape))
            continue;
        if (link != state->schedules.next) {
            list_remove(link);
            list_append(state->schedules.next, link);
        }
        return schedule;
    }
    return NULL;
}

static void cache_remove(struct coll_state *state, struct schedule *schedule)
{
    list_remove(&schedule->link);
    state->schedule_count--;
    schedule_release(schedule);
}

static struct schedule *share(struct schedule *schedule)
{
    schedule->references++;
    return schedule;
}

static struct schedule *cache_add(struct coll_state *state, struct schedule *schedule)
{
    if (schedule->step_count > CACHED_STEPS_MAX)
        return schedule;
    if (state->schedule_count == CACHED_SCHEDULES)
        cache_remove(state, container_of(state->schedules.previous, struct schedule, link));
    list_append(state->schedules.next, &schedule->link);
    state->schedule_count++;
    return share(schedule);
}

// ---- Even blocks

static NOINLINE struct schedule *build(struct coll_state *state, const struct call_shape *shape)
{
    struct plan plan = plan_for(state->comm, shape);
    return cache_add(state, schedule_build(&plan));
}

struct schedule *schedule_for_shape(struct comm *comm, const struct call_shape *shape)
{
    struct schedule *schedule = cache_find(coll_state_of(comm), shape);
    return likely(schedule) ? share(schedule) : build(coll_state_of(comm), shape);
}

// ---- Uneven blocks

static void take_blocks(struct buffer *blocks, const struct side *side, int count)
{
    for (int i = 0; i < count; i++) {
        blocks[i] = side_locate_block(side, i);
        buffer_retain(&blocks[i]);
    }
}

static bool are_blocks_of(const struct buffer *blocks, const struct side *side, int count)
{
    for (int i = 0; i < count; i++) {
        struct buffer block = side_locate_block(side, i);
        if (block.base != blocks[i].base || block.bytes != blocks[i].bytes ||
            block.layout != blocks[i].layout)
            return false;
    }
    return true;
}

static bool has_gaps(const struct blocks *blocks, int count)
{
    int64_t end = 0;
    for (int i = 0; i < count; end += numbers_get(blocks->counts, i++))
        if (numbers_get(blocks->displacements, i) != end)
            return true;
    return false;
}

// The program may change its arrays and free its datatypes, so the schedule takes all it needs from them. The
// schedule is reused only for identical blocks.
static NOINLINE struct schedule *schedule_for_blocks(const struct collective *call, struct call_shape *shape)
{
    struct coll_state *state = coll_state_of(call->comm);
    int sends = call->send.blocks ? destination_count(call) : 0;
    int receives = call->receive.blocks ? source_count(call) : 0;
    shape->has_gaps = call->kind == COLL_ALLGATHERV && has_gaps(call->receive.blocks, receives);
    struct schedule *schedule = cache_find(state, shape);
    if (schedule && are_blocks_of(schedule->blocks, &call->send, sends) &&
        are_blocks_of(schedule->blocks + sends, &call->receive, receives))
        return share(schedule);
    if (schedule)
        cache_remove(state, schedule);

    struct plan plan = plan_for(call->comm, shape);
    struct buffer *blocks = allocate(((size_t)sends + (size_t)receives + 1) * sizeof *blocks);
    take_blocks(blocks, &call->send, sends);
    take_blocks(blocks + sends, &call->receive, receives);
    plan.blocks = blocks;
    plan.send_region = call->send.blocks ? REGION_BLOCKS : 0;
    plan.receive_region = call->receive.blocks ? REGION_BLOCKS + sends : 0;
    schedule = schedule_build(&plan);
    schedule->blocks = blocks;
    schedule->block_count = sends + receives;
    return cache_add(state, schedule);
}

struct schedule *schedule_for_call(const struct collective *call, algorithm *plan, struct senders senders)
{
    struct call_shape shape = {.algorithm = plan,
                               .kind = call->kind,
                               .root = call->root,
                               .in_place = call->in_place,
                               .copies_input = call->form >= FORM_NONBLOCKING,
                               .keeps_rank_order = keeps_rank_order(call),
                               .senders = senders,
                               .bytes = call->bytes,
                               .unit = call->op && call->bytes ? reduction_type(call)->size : 1,
                               .sent = side_bytes(&call->send),
                               .room = side_bytes(&call->receive)};
    if (unlikely(call->send.blocks || call->receive.blocks))
        return schedule_for_blocks(call, &shape);
    return schedule_for_shape(call->comm, &shape);
}
