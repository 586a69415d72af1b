// Long reductions, in rounds. A few neighbours in the host's tree form a ring, and add their vectors straight
// into one sum that stays in their caches, so no vector is first copied. The ranks of a ring take turns:
//
//   the sum   | part 0 | part 1 | part 2 | part 3 |
//   turn 0      rank 0   rank 1   rank 2   rank 3     each copies that part of its vector
//   turn 1      rank 1   rank 2   rank 3   rank 0     each adds its own, and so on for turns 2 and 3
//
// All ranks then share the work of adding up the rings' sums. If there are other hosts, a few ranks each
// reduce one lane of the total with them.

#include "coll/shm/reduction.h"

// A ring has this many ranks or fewer than twice as many, unless the host has fewer.
enum { RING_RANKS = 4 };

// The steps of a round. Steps 1 to STEP_RING_DONE - 1 are a ring's turns.
enum { STEP_RING_DONE = 2 * RING_RANKS, STEP_HOST_DONE, STEP_LANE_DONE, STEPS_PER_ROUND };

struct ring_round {
    struct coll_segment *segment;
    const struct collective *call;
    const struct reduction *reduction;
    int64_t number, offset, bytes;
    int rings;
};

static void reach(const struct ring_round *round, int step)
{
    segment_advance(round->segment, round->number * STEPS_PER_ROUND + step);
}

static progress progress_of(const struct ring_round *round, int step)
{
    return progress_at(round->segment, round->number * STEPS_PER_ROUND + step);
}

static int64_t longest_round(const struct coll_segment *segment)
{
    return smaller(segment->smallest_host, RING_RANKS) * HALF_BYTES;
}

// A ring's sum spans several ranks' halves. Rounds alternate between two places, so that one may begin while
// the last is still being read.
static char *sum_of(const struct ring_round *round, int ring)
{
    const struct coll_segment *segment = round->segment;
    return segment->halves + (int64_t)group_start(ring, segment->size, round->rings) * 2 * HALF_BYTES +
           round->number % 2 * longest_round(segment);
}

static status add_in_ring(const struct ring_round *round)
{
    struct coll_segment *segment = round->segment;
    int position = segment->tree->leaf->first, ring = group_of(position, segment->size, round->rings);
    int first = group_start(ring, segment->size, round->rings), own = position - first;
    int count = group_start(ring + 1, segment->size, round->rings) - first;
    for (int turn = 0; turn < count; turn++) {
        int part = (own + count - turn) % count;
        int64_t start = part_start(round->bytes, part, count);
        int64_t bytes = part_start(round->bytes, part + 1, count) - start;
        const char *in = round->reduction->in + round->offset + start;
        char *sum = sum_of(round, ring) + start;
        if (turn == 0) {
            long_copy(sum, in, (size_t)bytes);
        } else {
            TRY(segment_await_rank(segment, round->call,
                                   segment->tree->ranks[first + (own + count - 1) % count],
                                   progress_of(round, turn)));
            TRY(reduction_apply(round->reduction, sum, sum, in, bytes));
        }
        reach(round, turn + 1);
    }
    return OK;
}

// Each rank adds one share of the other rings' sums into the first ring's.
static status add_up_rings(const struct ring_round *round)
{
    struct coll_segment *segment = round->segment;
    int64_t start = part_start(round->bytes, segment->rank, segment->size);
    int64_t bytes = part_start(round->bytes, segment->rank + 1, segment->size) - start;
    char *total = sum_of(round, 0) + start;
    reach(round, STEP_RING_DONE);
    TRY(segment_await_all(segment, round->call, progress_of(round, STEP_RING_DONE)));
    for (int ring = 1; ring < round->rings; ring++)
        TRY(reduction_apply(round->reduction, total, total, sum_of(round, ring) + start, bytes));
    return OK;
}

static status add_up_hosts(const struct ring_round *round)
{
    struct coll_segment *segment = round->segment;
    int lanes = most_lanes(segment->smallest_host, round->bytes);
    int lane = group_of(segment->rank, segment->size, lanes);
    if (segment->rank == group_start(lane, segment->size, lanes)) {
        int64_t start = part_start(round->bytes, lane, lanes);
        TRY(segment_await_all(segment, round->call, progress_of(round, STEP_HOST_DONE)));
        TRY(reduce_among_hosts(round->call, lanes, sum_of(round, 0) + start,
                               part_start(round->bytes, lane + 1, lanes) - start));
    }
    reach(round, STEP_LANE_DONE);
    return segment_await_all(segment, round->call, progress_of(round, STEP_LANE_DONE));
}

status reduce_in_rings(struct coll_segment *segment, const struct collective *call,
                       const struct reduction *reduction)
{
    struct ring_round round = {segment, call, reduction, .rings = (int)larger(1, segment->size / RING_RANKS)};
    TRY(segment_take_all_halves(segment, call));
    for (; round.offset < call->bytes; round.number++, round.offset += round.bytes) {
        round.bytes = smaller(longest_round(segment), call->bytes - round.offset);
        TRY(add_in_ring(&round));
        if (round.rings > 1)
            TRY(add_up_rings(&round));
        reach(&round, STEP_HOST_DONE);
        if (segment_spans_hosts(segment))
            TRY(add_up_hosts(&round));
        else
            TRY(segment_await_all(segment, call, progress_of(&round, STEP_HOST_DONE)));
        keep_result(call, reduction, sum_of(&round, 0), round.offset, round.bytes);
    }
    return OK;
}
