// A reduction that climbs the host's tree, HALF_BYTES at a time. Every rank copies its vector into its half.
// At each node, some of the node's ranks then each add up one share of the children's sums. A node's sum lies
// in the half of its last rank. A rank waits only for the ranks whose shares it reads, and most of those are
// near.
#include "coll/shm/reduction.h"
#include "coll/shm/stream.h"

struct round {
    struct coll_segment *segment;
    const struct collective *call;
    const struct reduction *reduction;
    const struct host_tree *tree;
    int64_t number, offset, bytes, grain;
};

// A round has a step for each height in the tree, and one above those for the other hosts.
static int64_t step_at(const struct round *round, int height)
{
    return round->number * (round->tree->nodes->height + 2) + height + 1;
}

static struct shares shares_of(const struct round *round, const struct host_node *node)
{
    return shares_of_node(round->tree, node, round->bytes, round->grain);
}

static struct range own_share(const struct round *round, const struct host_node *node)
{
    struct shares shares = shares_of(round, node);
    return share_at(&shares, round->tree->leaf->first - node->first);
}

static char *sum_of(const struct round *round, const struct host_node *node)
{
    return half_of(round->segment, round->tree->ranks[node->first + node->size - 1], round->number);
}

static status await_shares(const struct round *round, struct shares shares, int height, struct range range)
{
    int first = (int)(range.start / shares.length), last = (int)((range.end - 1) / shares.length);
    for (int share = first + 1; share <= last; share++)
        __builtin_prefetch(slot_of(round->segment, share_owner(&shares, share)));
    for (int share = first; share <= last; share++)
        TRY(segment_await_step(round->segment, round->call, share_owner(&shares, share),
                               step_at(round, height)));
    return OK;
}

// No other rank reads the share that this rank adds up for its parent node, so that part is not copied.
static status share_vector(const struct round *round)
{
    struct coll_segment *segment = round->segment;
    const struct host_node *parent = round->tree->leaf->parent;
    struct range own = parent ? own_share(round, parent) : (struct range){0, 0};
    struct buffer mine = buffer_of_bytes(round->reduction->in + round->offset, round->bytes);
    char *half = NULL;
    TRY(segment_take_half(segment, round->call, round->number + 1, round->bytes, &half));
    share_bytes(segment, half, &mine, 0, own.start);
    share_bytes(segment, half + own.end, &mine, own.end, round->bytes - own.end);
    if (round->number == 0)
        segment_publish(segment, round->call->signature, (int32_t)segment->half ^ 1);
    segment_publish_step(segment, step_at(round, 0));
    return OK;
}

static status add_up_children(const struct round *round, const struct host_node *node)
{
    struct range own = own_share(round, node);
    const char *sum = NULL;
    if (own.start == own.end)
        return OK;
    for (int i = node->child_count; i-- > 0;) {
        const struct host_node *child = &node->children[i];
        TRY(await_shares(round, shares_of(round, child), child->height, own));
        const char *next =
            (child == round->tree->leaf ? round->reduction->in + round->offset : sum_of(round, child)) +
            own.start;
        char *out = sum ? sum_of(round, node) + own.start : NULL;
        if (out)
            TRY(reduction_apply(round->reduction, out, next, sum, own.end - own.start));
        sum = out ? out : next;
    }
    segment_publish_step(round->segment, step_at(round, node->height));
    return OK;
}

static status add_up_hosts(const struct round *round)
{
    struct coll_segment *segment = round->segment;
    const struct host_node *top = round->tree->nodes;
    struct shares lanes =
        shares_among(segment->tree_in_rank_order->ranks, segment->size,
                     most_lanes(segment->smallest_host, round->bytes), round->bytes, round->grain);
    struct range own = share_at(&lanes, segment->rank);
    if (own.start < own.end) {
        TRY(await_shares(round, shares_of(round, top), top->height, own));
        TRY(reduce_among_hosts(round->call, lanes.count, sum_of(round, top) + own.start,
                               own.end - own.start));
        segment_publish_step(segment, step_at(round, top->height + 1));
    }
    return await_shares(round, lanes, top->height + 1, (struct range){0, round->bytes});
}

status reduce_in_shares(struct coll_segment *segment, const struct collective *call,
                        const struct reduction *reduction)
{
    struct round round = {segment, call, reduction, tree_for(segment, call),
                          .grain = round_up(CACHE_LINE, reduction->type->size)};
    const struct host_node *top = round.tree->nodes;
    for (; round.offset < call->bytes; round.number++, round.offset += round.bytes) {
        round.bytes = smaller(HALF_BYTES, call->bytes - round.offset);
        TRY(share_vector(&round));
        for (const struct host_node *node = round.tree->leaf->parent; node; node = node->parent)
            TRY(add_up_children(&round, node));
        if (segment_spans_hosts(segment))
            TRY(add_up_hosts(&round));
        else
            TRY(await_shares(&round, shares_of(&round, top), top->height, (struct range){0, round.bytes}));
        // The sum has every rank's part of this round, so all have finished the round before.
        segment_note_agreement(segment);
        segment->passed_by_all = progress_at(segment, round.number);
        keep_result(call, reduction, sum_of(&round, top), round.offset, round.bytes);
    }
    return OK;
}
