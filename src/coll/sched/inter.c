// Broadcast and reductions between the two groups of an intercommunicator. Only each group's first rank
// talks to the other group.
#include "base/settings.h"
#include "coll/sched/algorithms.h"
#include "coll/sched/tree.h"

static void broadcast_here(struct plan *plan, struct span data)
{
    plan->on_own_side = true;
    tree_broadcast(plan, data, 0);
}

// Gives the first rank its group's result.
static struct span reduce_here(struct plan *plan)
{
    struct span result = whole(plan, REGION_SEND);
    if (plan->hosts.size > 1) {
        result = plan_scratch(plan, plan->rank == 0 ? result.bytes : 0);
        plan->on_own_side = true;
        (settings.reproducible ? plan_reduce_reproducibly : tree_reduce)(plan, whole(plan, REGION_SEND),
                                                                         result, 0);
        plan->on_own_side = false;
    }
    return result;
}

void bcast_inter(struct plan *plan)
{
    struct span data = whole(plan, REGION_RECEIVE);
    if (plan->shape.root == MPI_ROOT)
        plan_send(plan, data, 0);
    if (plan->shape.root < 0)
        return;
    if (plan->rank == 0)
        plan_wait_for(plan, plan_receive_as(plan, data, plan->shape.root, SIZE_RULE_LEADING));
    broadcast_here(plan, data);
}

void reduce_inter(struct plan *plan)
{
    if (plan->shape.root == MPI_ROOT)
        plan_receive(plan, whole(plan, REGION_RECEIVE), 0);
    if (plan->shape.root < 0)
        return;
    struct span result = reduce_here(plan);
    if (plan->rank == 0)
        plan_send(plan, result, plan->shape.root);
}

static void reduce_for_others(struct plan *plan, struct span theirs)
{
    struct span ours = reduce_here(plan);
    if (plan->rank == 0) {
        plan_send(plan, ours, 0);
        plan_wait_for(plan, plan_receive(plan, theirs, 0));
    }
    broadcast_here(plan, theirs);
}

void allreduce_inter(struct plan *plan)
{
    reduce_for_others(plan, whole(plan, REGION_RECEIVE));
}

void reduce_scatter_inter(struct plan *plan)
{
    struct span all = plan_scratch(plan, plan->shape.bytes);
    reduce_for_others(plan, all);
    plan_keep_own_share(plan, all);
}
