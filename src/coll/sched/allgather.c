// Allgather, with even or uneven blocks.
#include "base/memory.h"
#include "coll/sched/algorithms.h"
#include "coll/sched/tree.h"

// ---- Through a row of all blocks, which is the receive buffer itself if that has them in order

// Blocks that lie one after the other, in the order of positions.
struct block_row {
    struct span span;
    int64_t each;
    int64_t *offsets; // by position, if the blocks are uneven
};

static struct span row_range(const struct block_row *row, int first, int count)
{
    if (row->offsets)
        return span_part(row->span, row->offsets[first], row->offsets[first + count] - row->offsets[first]);
    return span_part(row->span, first * row->each, count * row->each);
}

static struct block_row open_row(struct plan *plan, const struct hosts *order)
{
    struct block_row row = {.span = {REGION_RECEIVE, 0, order->size * plan->shape.room},
                            .each = plan->shape.room};
    if (plan->receive_region) {
        row.offsets = allocate(((size_t)order->size + 1) * sizeof *row.offsets);
        row.offsets[0] = 0;
        for (int i = 0; i < order->size; i++)
            row.offsets[i + 1] = row.offsets[i] + receive_block(plan, rank_at(order, i)).bytes;
        row.span.bytes = row.offsets[order->size];
    }
    if (hosts_are_mixed(order) || plan->shape.has_gaps)
        row.span = plan_scratch(plan, row.span.bytes);
    return row;
}

static void close_row(struct plan *plan, const struct hosts *order, const struct block_row *row)
{
    for (int i = 0; row->span.region == REGION_SCRATCH && i < order->size; i++)
        plan_copy(plan, receive_block(plan, rank_at(order, i)), row_range(row, i, 1));
    free(row->offsets);
}

// Sends or receives the blocks of `count` hosts from `first`. A range that wraps round takes two messages.
static void pass_hosts(struct plan *plan, const struct hosts *hosts, const struct block_row *row, int first,
                       int count, int partner, int (*pass)(struct plan *, struct span, int))
{
    for (int run = 0; count > 0; count -= run, first = 0) {
        run = (int)smaller(count, hosts->count - first);
        int start = host_first(hosts, first);
        pass(plan, row_range(row, start, host_first(hosts, first + run) - start),
             host_leader(hosts, partner));
    }
}

// Recursive doubling for a power of two, and otherwise Bruck's pattern without its rotation.
static void double_among_leaders(struct plan *plan, const struct hosts *hosts, const struct block_row *row,
                                 int host)
{
    int count = hosts->count;
    bool pairs = (count & (count - 1)) == 0;
    for (int held = 1; held < count; held += (int)smaller(held, count - held)) {
        int wanted = (int)smaller(held, count - held);
        int to = pairs ? host ^ held : modulo(host - held, count),
            from = pairs ? to : modulo(host + held, count);
        pass_hosts(plan, hosts, row, pairs ? host & -held : host, wanted, to, plan_send);
        pass_hosts(plan, hosts, row, pairs ? from & -held : from, wanted, from, plan_receive);
        plan_wait(plan);
    }
}

void allgather_by_hosts(struct plan *plan)
{
    const struct hosts *hosts = &plan->hosts;
    struct block_row row = open_row(plan, hosts);
    struct tree tree;
    plan_gather_own_block(plan);
    if (row.span.region == REGION_SCRATCH)
        plan_copy(plan, row_range(&row, position_of(hosts, plan->rank), 1), receive_block(plan, plan->rank));

    tree_wide(&tree, hosts, plan->rank, HOST_LEADER);
    for (const struct branch *child = tree.children; child < tree.children + tree.child_count; child++)
        plan_receive(plan, row_range(&row, child->first, child->count), child->rank);
    plan_wait(plan);
    if (tree.parent == NO_PARENT)
        double_among_leaders(plan, hosts, &row, host_of_rank(hosts, plan->rank));
    else
        plan_wait_for(plan, plan_send(plan, row_range(&row, tree.own.first, tree.own.count), tree.parent));
    tree_broadcast(plan, row.span, HOST_LEADER);
    close_row(plan, hosts, &row);
}

void allgather_by_doubling(struct plan *plan)
{
    plan->hosts = hosts_apart(plan->hosts.size);
    allgather_by_hosts(plan);
}

// ---- Long blocks

// Every step of a ring takes as long as the longest block does.
static bool is_lopsided(const struct plan *plan)
{
    for (int rank = 0; plan->receive_region && rank < plan->hosts.size; rank++)
        if (receive_block(plan, rank).bytes / 4 > plan->shape.bytes / plan->hosts.size)
            return true;
    return false;
}

// The ring follows the positions, so each block enters each host once.
void allgather_by_ring(struct plan *plan)
{
    const struct hosts *hosts = &plan->hosts;
    int size = hosts->size, position = position_of(hosts, plan->rank);
    int previous = rank_at(hosts, modulo(position - 1, size)), next = rank_at(hosts, (position + 1) % size);
    if (is_lopsided(plan)) {
        allgather_by_hosts(plan);
        return;
    }
    plan_gather_own_block(plan);
    for (int i = 0; i < size - 1; i++) {
        int transfers =
            plan_receive(plan, receive_block(plan, rank_at(hosts, modulo(position - i - 1, size))), previous);
        plan_send(plan, receive_block(plan, rank_at(hosts, modulo(position - i, size))), next);
        plan_wait_for(plan, transfers);
    }
}
