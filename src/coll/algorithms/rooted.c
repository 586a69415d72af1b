// Broadcast and reduce, and gather and scatter among a few ranks.
#include "coll/algorithms/select.h"
#include "coll/algorithms/tree.h"

void bcast_by_tree(struct plan *plan)
{
    tree_broadcast(plan, whole(plan, REGION_RECEIVE), plan->shape.root);
}

void reduce_by_tree(struct plan *plan)
{
    tree_reduce(plan, input_of(plan), whole(plan, REGION_RECEIVE), plan->shape.root);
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
            plan_receive_as(plan, receive_block(plan, peer), peer, RECEIPT_DIRECT);
}

void scatter_directly(struct plan *plan)
{
    if (!plan_is_root(plan)) {
        if (plan->shape.root != MPI_PROC_NULL)
            plan_receive_as(plan, receive_block(plan, 0), plan->shape.root, RECEIPT_DIRECT);
        return;
    }
    for (int peer = 0; peer < plan_peers(plan); peer++)
        if (!plan_is_self(plan, peer))
            plan_send(plan, send_block(plan, peer), peer);
    plan_scatter_own_block(plan);
}
