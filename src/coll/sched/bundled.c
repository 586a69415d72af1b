// Gather and scatter among many ranks, and allgather between two groups. Short blocks take a tree in bundles,
// and long ones go directly. No rank needs to know another's size, so all forms share these, and a block may
// be shorter than its room.
#include "coll/sched/algorithms.h"
#include "coll/sched/bundle.h"
#include "coll/sched/tree.h"

#include <stdlib.h>

// ---- Steps

static void plan_seek(struct plan *plan, struct span bundle)
{
    plan_step(plan, STEP_SEEK)->to = bundle;
}

// Even blocks of neighbouring ranks share a step.
static void plan_block(struct plan *plan, enum action action, struct span block, int rank)
{
    struct step *step = &plan->steps[plan->step_count - 1];
    if (step->action == action && step->rank + step->count == rank && step->to.region == block.region &&
        step->to.offset + step->count * block.bytes == block.offset) {
        step->count++;
        return;
    }
    step = plan_step(plan, action);
    step->to = block;
    step->rank = rank;
    step->count = 1;
}

static void plan_unpack(struct plan *plan, struct span room, int rank)
{
    plan_block(plan, STEP_UNPACK, room, rank);
    if (!is_bundled(room.bytes))
        plan_receive_as(plan, room, rank, SIZE_RULE_DIRECT);
}

static void plan_append(struct plan *plan, struct span bundle, int count)
{
    struct step *step = plan_step(plan, STEP_APPEND);
    step->from = bundle;
    step->count = count;
}

static void send_bundle(struct plan *plan, struct span bundle, int first, int count, int rank)
{
    plan_send(plan, bundle, rank);
    struct step *step = &plan->steps[plan->step_count - 1];
    step->size_rule = SIZE_RULE_BUNDLE;
    step->first = first;
    step->count = count;
}

static struct span receive_bundle(struct plan *plan, int64_t bytes, int rank)
{
    struct span bundle = plan_scratch(plan, bytes);
    plan_receive_as(plan, bundle, rank, SIZE_RULE_BUNDLE);
    return bundle;
}

// ---- The tree

static int64_t room_for_any(int count)
{
    return count * bundle_room(BUNDLED_BYTES_MAX);
}

// The order of the blocks. Between two groups it is that of the ranks, since neither knows the other's hosts.
static struct hosts order_of(const struct plan *plan, int size)
{
    return plan->remote_size ? hosts_apart(size) : plan->hosts;
}

// The room for a bundle of this rank's own blocks. It has 10 bytes to spare, so that the length of a block
// that is longer than expected still arrives, and shows the mismatch.
static int64_t room_for_own(const struct plan *plan, struct branch branch,
                            struct span (*block_of)(const struct plan *, int))
{
    struct hosts order = order_of(plan, plan_peers(plan));
    int64_t bytes = LONG_LENGTH_BYTES;
    for (int i = 0; i < branch.count; i++)
        bytes += bundle_room(block_of(plan, rank_at(&order, branch.first + i)).bytes);
    return bytes;
}

// On an intercommunicator, the root's only child is the first rank of the other group.
static void find_place(struct tree *tree, const struct plan *plan, bool at_root)
{
    if (at_root && plan->remote_size) {
        *tree = (struct tree){.child_count = 1, .children = {{0, 0, plan->remote_size}}};
        return;
    }
    struct hosts order = order_of(plan, plan->hosts.size);
    tree_wide(tree, &order, plan->rank, plan->remote_size ? 0 : plan->shape.root);
}

// Returns this rank's parent, and makes the plan address the parent's group.
static int turn_upwards(struct plan *plan, const struct tree *tree, int root)
{
    plan->on_own_side = plan->remote_size && tree->parent != NO_PARENT;
    return tree->parent == NO_PARENT ? root : tree->parent;
}

static int by_position(const void *left, const void *right)
{
    return ((const struct branch *)left)->first - ((const struct branch *)right)->first;
}

// ---- Up the tree. A branch's first block is that of the rank at its top.

static void send_up(struct plan *plan, struct tree tree, int root)
{
    struct span bundles[CHILDREN_MAX], all = plan_scratch(plan, room_for_any(tree.own.count));
    qsort(tree.children, (size_t)tree.child_count, sizeof *tree.children, by_position);
    plan->on_own_side = plan->remote_size > 0;
    for (int i = 0; i < tree.child_count; i++)
        bundles[i] = receive_bundle(plan, room_for_any(tree.children[i].count), tree.children[i].rank);
    plan_seek(plan, all);
    plan_block(plan, STEP_PACK, send_block(plan, 0), plan->rank);
    plan_wait(plan);
    for (int i = 0; i < tree.child_count; i++)
        plan_append(plan, bundles[i], tree.children[i].count);
    send_bundle(plan, all, 0, tree.own.count, turn_upwards(plan, &tree, root));
    plan->on_own_side = false;
}

static void gather_at_root(struct plan *plan, const struct tree *tree)
{
    struct hosts order = order_of(plan, plan_peers(plan));
    struct span bundles[CHILDREN_MAX];
    for (int i = tree->child_count - 1; i >= 0; i--)
        bundles[i] = receive_bundle(plan, room_for_own(plan, tree->children[i], receive_block),
                                    tree->children[i].rank);
    plan_gather_own_block(plan);
    for (int i = tree->child_count - 1; i >= 0; i--) {
        plan_wait_for(plan, tree->child_count - i);
        plan_seek(plan, bundles[i]);
        for (int block = 0; block < tree->children[i].count; block++) {
            int rank = rank_at(&order, tree->children[i].first + block);
            plan_limit(plan, tree->child_count + TRANSFERS_AT_ONCE);
            plan_unpack(plan, receive_block(plan, rank), rank);
        }
    }
}

void gather_by_tree(struct plan *plan)
{
    struct tree tree;
    if (plan->shape.root == MPI_PROC_NULL)
        return;
    find_place(&tree, plan, plan_is_root(plan));
    if (plan_is_root(plan)) {
        gather_at_root(plan, &tree);
        return;
    }
    send_up(plan, tree, plan->shape.root);
    if (!is_bundled(send_block(plan, 0).bytes))
        plan_send(plan, send_block(plan, 0), plan->shape.root);
}

// ---- Down the tree

static void scatter_from_root(struct plan *plan, const struct tree *tree)
{
    struct hosts order = order_of(plan, plan_peers(plan));
    for (const struct branch *child = tree->children; child < tree->children + tree->child_count; child++) {
        struct span bundle = plan_scratch(plan, room_for_own(plan, *child, send_block));
        plan_seek(plan, bundle);
        for (int block = 0; block < child->count; block++) {
            int rank = rank_at(&order, child->first + block);
            plan_block(plan, STEP_PACK, send_block(plan, rank), rank);
        }
        send_bundle(plan, bundle, 0, child->count, child->rank);
    }
    for (int peer = 0; peer < plan_peers(plan); peer++) {
        if (is_bundled(send_block(plan, peer).bytes) || plan_is_self(plan, peer))
            continue;
        plan_limit(plan, TRANSFERS_AT_ONCE - 1);
        plan_send(plan, send_block(plan, peer), peer);
    }
    plan_scatter_own_block(plan);
}

void scatter_by_tree(struct plan *plan)
{
    struct tree tree;
    if (plan->shape.root == MPI_PROC_NULL)
        return;
    find_place(&tree, plan, plan_is_root(plan));
    if (plan_is_root(plan)) {
        scatter_from_root(plan, &tree);
        return;
    }
    struct span bundle =
        receive_bundle(plan, room_for_any(tree.own.count), turn_upwards(plan, &tree, plan->shape.root));
    plan_wait(plan);
    plan->on_own_side = plan->remote_size > 0;
    for (const struct branch *child = tree.children; child < tree.children + tree.child_count; child++)
        send_bundle(plan, bundle, child->first - tree.own.first, child->count, child->rank);
    plan->on_own_side = false;
    plan_seek(plan, bundle);
    plan_unpack(plan, receive_block(plan, 0), plan->shape.root);
}

// ---- Up one group's tree, and down the other's

// A bundle is passed on only once it has been unpacked, which shows that it arrived whole.
void allgather_inter(struct plan *plan)
{
    struct tree tree;
    struct branch all = {0, 0, plan->remote_size};
    find_place(&tree, plan, false);
    send_up(plan, tree, 0);
    struct span bundle =
        receive_bundle(plan, room_for_own(plan, all, receive_block), turn_upwards(plan, &tree, 0));
    plan_wait(plan);
    plan->on_own_side = false;
    plan_seek(plan, bundle);
    for (int peer = 0; peer < all.count; peer++)
        plan_unpack(plan, receive_block(plan, peer), peer);
    plan->on_own_side = true;
    for (int i = 0; i < tree.child_count; i++)
        send_bundle(plan, bundle, 0, all.count, tree.children[i].rank);
    plan->on_own_side = false;
    for (int i = 0; i < all.count && !is_bundled(send_block(plan, 0).bytes); i++)
        plan_send(plan, send_block(plan, 0), (plan->rank + i) % all.count);
}
