// Broadcast, reduce, gather and scatter.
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

static bool is_root(const struct plan *plan)
{
    return plan->shape.root == (plan->remote_size ? MPI_ROOT : plan->rank);
}

static bool is_self(const struct plan *plan, int peer)
{
    return !plan->remote_size && peer == plan->rank;
}

void gather_directly(struct plan *plan)
{
    if (!is_root(plan)) {
        if (plan->shape.root != MPI_PROC_NULL)
            plan_send(plan, send_block(plan, 0), plan->shape.root);
        return;
    }
    if (!plan->remote_size && !plan->shape.in_place)
        plan_copy(plan, receive_block(plan, plan->rank), send_block(plan, 0));
    for (int peer = 0; peer < plan_peers(plan); peer++) {
        plan_limit(plan, TRANSFERS_AT_ONCE - 1);
        if (!is_self(plan, peer))
            plan_receive_as(plan, receive_block(plan, peer), peer, RECEIPT_DIRECT);
    }
}

void scatter_directly(struct plan *plan)
{
    if (!is_root(plan)) {
        if (plan->shape.root != MPI_PROC_NULL)
            plan_receive_as(plan, receive_block(plan, 0), plan->shape.root, RECEIPT_DIRECT);
        return;
    }
    for (int peer = 0; peer < plan_peers(plan); peer++) {
        plan_limit(plan, TRANSFERS_AT_ONCE - 1);
        if (!is_self(plan, peer))
            plan_send(plan, send_block(plan, peer), peer);
    }
    if (!plan->remote_size && !plan->shape.in_place)
        plan_copy(plan, receive_block(plan, 0), send_block(plan, plan->rank));
}

// ---- Short blocks among many ranks

static struct row row_for_branch(struct plan *plan, const struct tree *tree, int64_t each)
{
    return (struct row){
        .piece = plan_scratch(plan, tree->own.count * each), .first = tree->own.first, .each = each};
}

static struct piece block_of_rank(const struct plan *plan, const struct row *row, int rank)
{
    return row_range(row, position_of(&plan->hosts, rank), 1);
}

void gather_by_tree(struct plan *plan)
{
    struct tree tree;
    tree_wide(&tree, &plan->hosts, plan->rank, plan->shape.root);
    struct row row = row_for_branch(plan, &tree, plan->shape.bytes);
    plan_copy(plan, block_of_rank(plan, &row, plan->rank), send_block(plan, 0));
    tree_gather(plan, &tree, &row);
    for (int rank = 0; is_root(plan) && rank < plan->hosts.size; rank++)
        plan_copy(plan, receive_block(plan, rank), block_of_rank(plan, &row, rank));
}

// Sends `each` bytes of every block down the tree, after a leading receive with room for `room` of each.
static struct row scatter_row(struct plan *plan, int64_t each, int64_t room)
{
    struct tree tree;
    tree_wide(&tree, &plan->hosts, plan->rank, plan->shape.root);
    struct row row = row_for_branch(plan, &tree, is_root(plan) ? each : room);
    row.each = each;
    if (!is_root(plan))
        plan_wait_for(plan, plan_receive_as(plan, row.piece, tree.parent, RECEIPT_LEADING));
    for (int rank = 0; is_root(plan) && rank < plan->hosts.size; rank++)
        plan_copy(plan, block_of_rank(plan, &row, rank), send_block(plan, rank));
    for (int i = 0; i < tree.child_count; i++)
        plan_send(plan, row_range(&row, tree.children[i].first, tree.children[i].count),
                  tree.children[i].rank);
    return row;
}

void scatter_by_tree(struct plan *plan)
{
    struct row row = scatter_row(plan, plan->shape.bytes, plan->shape.bytes);
    if (!plan->shape.in_place)
        plan_copy(plan, receive_block(plan, 0), block_of_rank(plan, &row, plan->rank));
}

// Long blocks go straight to their ranks, but only an empty message down the tree can tell them so.
void scatter_announced(struct plan *plan)
{
    scatter_row(plan, 0, SCATTER_TREE_BYTES_MAX);
    scatter_directly(plan);
}
