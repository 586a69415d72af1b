// Reduce-scatter, with even or uneven blocks.
#include "coll/sched/algorithms.h"

void plan_keep_own_share(struct plan *plan, struct span all)
{
    struct span own = receive_block(plan, 0);
    int64_t offset = plan->send_region ? 0 : plan->rank * plan->shape.sent;
    for (int rank = 0; plan->send_region && rank < plan->rank; rank++)
        offset += send_block(plan, rank).bytes;
    plan_copy(plan, own, span_part(all, offset, own.bytes));
}

// Runs an allreduce and keeps one share. For short blocks that takes fewer steps. Among full hosts it sends
// the vector twice from each host, where a pairwise exchange sends it once from each rank.
void reduce_scatter_by_hosts(struct plan *plan)
{
    struct span all = plan_scratch(plan, plan->shape.bytes);
    plan_allreduce(plan, whole(plan, REGION_SEND), all);
    plan_keep_own_share(plan, all);
}

void reduce_scatter_flat(struct plan *plan)
{
    plan->hosts = hosts_apart(plan->hosts.size);
    reduce_scatter_by_hosts(plan);
}

// Operands arrive from ever lower ranks, and then from the highest down, so two running results keep them
// in order: one up to this rank, and one above it.
void reduce_scatter_pairwise(struct plan *plan)
{
    enum { AHEAD = 2 };
    int size = plan->hosts.size, rank = plan->rank, awaited[AHEAD] = {0};
    struct span own = receive_block(plan, 0), low = send_block(plan, rank), inboxes[AHEAD];
    struct span result = plan->shape.in_place ? plan_scratch(plan, own.bytes) : own;
    struct span high = plan_scratch(plan, rank < size - 1 ? own.bytes : 0);
    for (int i = 1; i <= AHEAD; i++)
        inboxes[i % AHEAD] = plan_scratch(plan, i < size ? own.bytes : 0);

    for (int i = 1, posted = 1; i < size; i++) {
        for (; posted < smaller(size, i + AHEAD); posted++) {
            int to = (rank + posted) % size, from = modulo(rank - posted, size);
            plan_send(plan, send_block(plan, to), to);
            awaited[posted % AHEAD] =
                plan_receive(plan, posted == rank + 1 ? high : inboxes[posted % AHEAD], from);
        }
        plan_wait_for(plan, awaited[i % AHEAD]);
        if (i <= rank) {
            plan_reduce(plan, result, inboxes[i % AHEAD], low);
            low = result;
        } else if (i > rank + 1) {
            plan_reduce(plan, high, inboxes[i % AHEAD], high);
        }
    }
    if (rank < size - 1)
        plan_reduce(plan, result, low, high);
    plan_copy(plan, own, size > 1 ? result : plan->shape.in_place ? own : low);
}
