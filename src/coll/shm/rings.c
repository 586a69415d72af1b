// Long reductions, in rounds. A few neighbouring ranks form a ring, and add their vectors straight into one
// sum that stays in their caches, so no vector is first copied. All ranks then share the work of adding up
// the rings' sums. If there are other hosts, a few ranks each reduce one lane of that with them.
#include "coll/run.h"
#include "coll/shm/reduction.h"

// A ring has this many ranks or fewer than twice as many, unless the host has fewer.
enum { RING_RANKS = 4 };

// The steps of a round. Those below count a ring's turns.
enum { STEP_RING_DONE = 2 * RING_RANKS, STEP_HOST_DONE, STEP_LANE_DONE, STEPS_PER_ROUND };

struct round {
    struct arena *arena;
    const struct collective *call;
    const struct reduction *reduction;
    int64_t number, offset, bytes;
    int rings;
};

static void reach(const struct round *round, int step)
{
    arena_advance(round->arena, round->number * STEPS_PER_ROUND + step);
}

static mark mark_of(const struct round *round, int step)
{
    return mark_at(round->arena, round->number * STEPS_PER_ROUND + step);
}

static int64_t longest_round(const struct arena *arena)
{
    return smaller(arena->smallest_host, RING_RANKS) * HALF_BYTES;
}

// A ring's ranks pool their buffers. Rounds use two parts in turn, so one may begin while the last is read.
static char *sum_of(const struct round *round, int ring)
{
    const struct arena *arena = round->arena;
    return arena->buffers + (int64_t)group_start(ring, arena->size, round->rings) * 2 * HALF_BYTES +
           round->number % 2 * longest_round(arena);
}

// In each turn a rank adds to the part that the rank before it has just left.
static void add_in_ring(const struct round *round)
{
    struct arena *arena = round->arena;
    int ring = group_of(arena->rank, arena->size, round->rings);
    int first = group_start(ring, arena->size, round->rings), own = arena->rank - first;
    int count = group_start(ring + 1, arena->size, round->rings) - first;
    for (int turn = 0; turn < count; turn++) {
        int part = (own + count - turn) % count;
        int64_t start = part_start(round->bytes, part, count);
        int64_t bytes = part_start(round->bytes, part + 1, count) - start;
        const char *in = round->reduction->in + round->offset + start;
        char *sum = sum_of(round, ring) + start;
        if (turn == 0) {
            long_copy(sum, in, (size_t)bytes);
        } else {
            arena_await_rank(arena, round->call, first + (own + count - 1) % count, mark_of(round, turn));
            reduction_apply(round->reduction, sum, sum, in, bytes);
        }
        reach(round, turn + 1);
    }
}

// Into the first ring's sum.
static void add_up_rings(const struct round *round)
{
    struct arena *arena = round->arena;
    int64_t start = part_start(round->bytes, arena->rank, arena->size);
    int64_t bytes = part_start(round->bytes, arena->rank + 1, arena->size) - start;
    char *total = sum_of(round, 0) + start;
    reach(round, STEP_RING_DONE);
    arena_await_all(arena, round->call, mark_of(round, STEP_RING_DONE));
    for (int ring = 1; ring < round->rings; ring++)
        reduction_apply(round->reduction, total, total, sum_of(round, ring) + start, bytes);
}

// The mark of a rank that has left passes every step, so only its post can tell the rest that it took none.
static COLD status leave_part_undone(struct arena *arena, status error)
{
    post_of(arena, arena->rank)->half = GAVE_UP;
    return error;
}

static status add_up_hosts(const struct round *round)
{
    struct arena *arena = round->arena;
    int lanes = most_lanes(arena->smallest_host, round->bytes);
    int lane = group_of(arena->rank, arena->size, lanes);
    if (arena->rank == group_start(lane, arena->size, lanes)) {
        int64_t start = part_start(round->bytes, lane, lanes);
        arena_await_all(arena, round->call, mark_of(round, STEP_HOST_DONE));
        status error = run_among_hosts(round->call, lanes, sum_of(round, 0) + start,
                                       part_start(round->bytes, lane + 1, lanes) - start);
        if (unlikely(error))
            return leave_part_undone(arena, error);
    }
    reach(round, STEP_LANE_DONE);
    arena_await_all(arena, round->call, mark_of(round, STEP_LANE_DONE));
    for (lane = 0; lane < lanes; lane++)
        if (unlikely(post_of(arena, group_start(lane, arena->size, lanes))->half == GAVE_UP))
            return arena_await_failure(arena, round->call);
    return OK;
}

// The part of the result that this rank gets.
struct range {
    int64_t start, end;
};

static struct range wanted_range(const struct collective *call)
{
    const struct side *send = &call->send;
    int rank = kind_scatters_result(call->kind) ? call->comm->rank : 0;
    int64_t elements_before =
        send->blocks ? numbers_get(send->blocks->displacements, rank) : rank * send->count;
    int64_t start = elements_before * send->type->size;
    return (struct range){start, start + side_bytes(&call->receive)};
}

status reduce_in_rings(struct arena *arena, const struct collective *call, const struct reduction *reduction)
{
    struct round round = {arena, call, reduction, .rings = (int)larger(1, arena->size / RING_RANKS)};
    struct range wanted = wanted_range(call);
    status error = arena_take_all_buffers(arena, call);
    if (unlikely(error))
        return leave_part_undone(arena, error);
    for (; round.offset < call->bytes; round.number++, round.offset += round.bytes) {
        round.bytes = smaller(longest_round(arena), call->bytes - round.offset);
        add_in_ring(&round);
        if (round.rings > 1)
            add_up_rings(&round);
        reach(&round, STEP_HOST_DONE);
        if (arena_spans_hosts(arena))
            TRY(add_up_hosts(&round));
        else
            arena_await_all(arena, call, mark_of(&round, STEP_HOST_DONE));
        int64_t start = larger(wanted.start, round.offset),
                end = smaller(wanted.end, round.offset + round.bytes);
        if (start < end)
            long_copy(reduction->out + (start - wanted.start), sum_of(&round, 0) + (start - round.offset),
                      (size_t)(end - start));
    }
    return OK;
}
