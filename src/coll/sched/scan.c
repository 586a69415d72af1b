// Scan and exclusive scan.
#include "coll/sched/algorithms.h"

// After the round at `distance`, a rank's total covers itself and the 2 * distance - 1 ranks before it.
void scan_by_doubling(struct plan *plan)
{
    bool exclusive = plan->shape.kind == COLL_EXSCAN;
    int rank = plan->rank, size = plan->hosts.size;
    struct span total = input_of(plan), output = whole(plan, REGION_RECEIVE);
    struct span inbox = plan_scratch(plan, output.bytes);
    struct span next_total = exclusive ? plan_scratch(plan, output.bytes) : output;
    for (int64_t distance = 1; distance < size; distance *= 2) {
        if (rank + distance < size)
            plan_send(plan, total, (int)(rank + distance));
        if (rank < distance)
            continue;
        plan_wait_for(plan, plan_receive(plan, inbox, (int)(rank - distance)));
        if (!exclusive || rank + 2 * distance < size) {
            plan_reduce(plan, next_total, inbox, total);
            total = next_total;
        }
        if (exclusive && distance == 1)
            plan_copy(plan, output, inbox);
        else if (exclusive)
            plan_reduce(plan, output, inbox, output);
    }
    if (!exclusive)
        plan_copy(plan, output, total);
}

// Segments pass along the ranks. While one is reduced the next arrives, in a second set of buffers.
void scan_by_pipeline(struct plan *plan)
{
    bool exclusive = plan->shape.kind == COLL_EXSCAN, first = plan->rank == 0;
    bool last = plan->rank == plan->hosts.size - 1;
    struct span input = input_of(plan), output = whole(plan, REGION_RECEIVE), inboxes[2], totals[2];
    int64_t length = smaller(pipeline_segment(plan, input.bytes), input.bytes),
            count = segment_count(input, length);
    for (int set = 0; set < 2; set++) {
        inboxes[set] = plan_scratch(plan, first ? 0 : length);
        totals[set] = plan_scratch(plan, exclusive && !first && !last ? length : 0);
    }

    int awaited[2] = {0};
    for (int64_t i = 0, posted = 0; i < count; i++) {
        for (; posted < smaller(count, i + 2); posted++) {
            struct span inbox = span_part(inboxes[posted % 2], 0, segment_of(input, length, posted).bytes);
            awaited[posted % 2] = first ? plan->started : plan_receive(plan, inbox, plan->rank - 1);
        }
        plan_wait_for(plan, awaited[i % 2]);

        struct span own = segment_of(input, length, i), result = segment_of(output, length, i);
        struct span inbox = span_part(inboxes[i % 2], 0, own.bytes);
        struct span total = first ? own : exclusive ? span_part(totals[i % 2], 0, own.bytes) : result;
        if (!first && !(exclusive && last))
            plan_reduce(plan, total, inbox, own);
        if (!last)
            plan_send(plan, total, plan->rank + 1);
        if (!exclusive || !first)
            plan_copy(plan, result, exclusive ? inbox : total);
    }
}
