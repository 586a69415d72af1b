// Broadcast and reduce, and gather and scatter among a few ranks.
#include "coll/sched/algorithms.h"
#include "coll/sched/tree.h"

void bcast_by_tree(struct plan *plan)
{
    tree_broadcast(plan, whole(plan, REGION_RECEIVE), plan->shape.root);
}

void reduce_by_tree(struct plan *plan)
{
    tree_reduce(plan, input_of(plan), whole(plan, REGION_RECEIVE), plan->shape.root);
}

// The root adds from left to right, as reduce_at_root does in a segment.
void reduce_linearly(struct plan *plan)
{
    struct span input = input_of(plan), sum = input;
    if (!plan_is_root(plan)) {
        plan_send(plan, input, plan->shape.root);
        return;
    }
    struct span inbox = plan_scratch(plan, input.bytes), partial = plan_scratch(plan, input.bytes);
    for (int rank = 0; rank < plan->hosts.size; rank++) {
        struct span next = rank == plan->rank ? input : rank == 0 ? partial : inbox;
        struct span out = rank == plan->hosts.size - 1 ? whole(plan, REGION_RECEIVE) : partial;
        if (rank != plan->rank)
            plan_wait_for(plan, plan_receive(plan, next, rank));
        if (rank > 0)
            plan_reduce(plan, out, sum, next);
        sum = rank > 0 ? out : next;
    }
}

// ---- Straight between the root and each rank; these two serve intercommunicators as well

void gather_directly(struct plan *plan)
{
    if (!plan_is_root(plan)) {
        if (plan->shape.root != MPI_PROC_NULL)
            plan_send(plan, send_block(plan, 0), plan->shape.root);
        return;
    }
    plan_gather_own_block(plan);
    for (int peer = 0; peer < plan_peers(plan); peer++)
        if (!plan_is_self(plan, peer))
            plan_receive_as(plan, receive_block(plan, peer), peer, SIZE_RULE_DIRECT);
}

void scatter_directly(struct plan *plan)
{
    if (!plan_is_root(plan)) {
        if (plan->shape.root != MPI_PROC_NULL)
            plan_receive_as(plan, receive_block(plan, 0), plan->shape.root, SIZE_RULE_DIRECT);
        return;
    }
    for (int peer = 0; peer < plan_peers(plan); peer++)
        if (!plan_is_self(plan, peer))
            plan_send(plan, send_block(plan, peer), peer);
    plan_scatter_own_block(plan);
}
