// Alltoall in all its forms, and the neighbourhood collectives.
#include "coll/sched/algorithms.h"

// ---- Each block in a message of its own

static bool has_block(const struct plan *plan, int from, int to)
{
    struct senders senders = plan->shape.senders;
    unsigned bit = (unsigned)(from - senders.first);
    return !senders.mask || (bit < SENDERS_MAX && senders.mask >> bit & 1 &&
                             (plan->shape.kind != COLL_GATHERV || to == plan->shape.root));
}

static bool is_sent(const struct plan *plan, int from, int to, struct span block)
{
    return has_block(plan, from, to) &&
           (block.bytes > 0 ||
            !leaves_out_empty_blocks(plan->shape.kind, plan->hosts.size, plan_peers(plan)));
}

static struct span block_for(const struct plan *plan, int peer)
{
    const unsigned same_for_all = 1U << COLL_BCAST | 1U << COLL_GATHERV | 1U << COLL_ALLGATHER |
                                  1U << COLL_ALLGATHERV | 1U << COLL_NEIGHBOR_ALLGATHER |
                                  1U << COLL_NEIGHBOR_ALLGATHERV;
    return send_block(plan, same_for_all >> plan->shape.kind & 1 ? 0 : peer);
}

static struct span room_for(const struct plan *plan, int peer)
{
    const unsigned from_root = 1U << COLL_BCAST | 1U << COLL_SCATTER | 1U << COLL_SCATTERV;
    return receive_block(plan, from_root >> plan->shape.kind & 1 ? 0 : peer);
}

// A block that is swapped in place leaves from a copy, in one of a few slots.
static void swap_in_place(struct plan *plan)
{
    enum { SLOTS_BYTES = 1 << 20 };
    int size = plan->hosts.size, used = 0;
    int64_t largest = 0;
    for (int peer = 0; peer < size; peer++)
        if (peer != plan->rank && has_block(plan, plan->rank, peer) && has_block(plan, peer, plan->rank))
            largest = larger(largest, receive_block(plan, peer).bytes);
    int slots = (int)smaller(larger(size - 1, 1),
                             smaller(TRANSFERS_AT_ONCE / 2, larger(2, SLOTS_BYTES / larger(largest, 1))));
    struct span copies = plan_scratch(plan, slots * largest);
    for (int round = 0; round < size; round++) {
        int peer = modulo(round - plan->rank, size);
        struct span block = receive_block(plan, peer);
        if (peer == plan->rank)
            continue;
        bool sends = is_sent(plan, plan->rank, peer, block),
             receives = is_sent(plan, peer, plan->rank, block);
        struct span from = block;
        if (sends && receives) {
            from = span_part(copies, used++ % slots * largest, block.bytes);
            plan_limit(plan, 2 * (slots - 1));
            plan_copy(plan, from, block);
        }
        if (sends)
            plan_send(plan, from, peer);
        if (receives)
            plan_receive_as(plan, block, peer, SIZE_RULE_DIRECT);
    }
}

// In each round the ranks pair off, so no rank has several senders at once. Allgathers use this too, as does
// any call in which only some `senders` use messages.
void exchange_pairwise(struct plan *plan)
{
    if (plan->shape.in_place && plan->shape.kind >= COLL_ALLTOALL) {
        swap_in_place(plan);
        return;
    }
    int rounds = (int)larger(plan->hosts.size, plan->remote_size);
    for (int round = 0; round < rounds; round++) {
        int peer = modulo(round - plan->rank, rounds);
        if (peer >= plan_peers(plan) || plan_is_self(plan, peer))
            continue;
        plan_limit(plan, TRANSFERS_AT_ONCE - 2);
        if (is_sent(plan, plan->rank, peer, block_for(plan, peer)))
            plan_send(plan, block_for(plan, peer), peer);
        if (is_sent(plan, peer, plan->rank, room_for(plan, peer)))
            plan_receive_as(plan, room_for(plan, peer), peer, SIZE_RULE_DIRECT);
    }
    if (!plan->remote_size && !plan->shape.in_place && plan->shape.kind != COLL_BCAST &&
        has_block(plan, plan->rank, plan->rank))
        plan_copy(plan, room_for(plan, plan->rank), block_for(plan, plan->rank));
}

// Messages between two ranks match in order. In a periodic dimension of one or two ranks, both neighbours are
// the same rank. Its first receive is from below, so the block for the neighbour above must be sent first.
void exchange_with_neighbours(struct plan *plan)
{
    const struct neighbours *neighbours = plan->neighbours;
    for (int i = 0; i < neighbours->source_count; i++)
        if (neighbours->sources[i] != MPI_PROC_NULL)
            plan_receive_as(plan, receive_block(plan, i), neighbours->sources[i], SIZE_RULE_DIRECT);
    for (int turn = 0; turn < neighbours->destination_count; turn++) {
        int i = neighbours->cartesian ? turn ^ 1 : turn;
        if (neighbours->destinations[i] != MPI_PROC_NULL)
            plan_send(plan, block_for(plan, i), neighbours->destinations[i]);
    }
}

// ---- Short, even blocks, several to a message

static struct span blocks_at(const struct plan *plan, struct span span, int64_t first, int64_t count)
{
    return span_part(span, first * plan->shape.bytes, count * plan->shape.bytes);
}

// Copies `repeats` spans of `count` blocks. Strides count blocks too.
static void copy_blocks(struct plan *plan, struct span to, int64_t to_stride, struct span from,
                        int64_t from_stride, int64_t count, int repeats)
{
    int64_t each = plan->shape.bytes;
    plan_copy_strided(plan, blocks_at(plan, to, 0, count), to_stride * each, blocks_at(plan, from, 0, count),
                      from_stride * each, repeats);
}

// Block i is for the rank i places on, and travels in the rounds for the bits of i.
void alltoall_by_bruck(struct plan *plan)
{
    int size = plan->hosts.size, rank = plan->rank;
    int64_t each = plan->shape.bytes, room = plan->shape.room;
    struct span all = plan_scratch(plan, size * each), out = plan_scratch(plan, size / 2 * each);
    struct span in = plan_scratch(plan, out.bytes), sent = whole(plan, REGION_SEND);
    plan_copy(plan, all, blocks_at(plan, sent, rank, size - rank));
    plan_copy(plan, blocks_at(plan, all, size - rank, rank), blocks_at(plan, sent, 0, rank));

    for (int64_t bit = 1; bit < size; bit *= 2) {
        int runs = (int)(size / (2 * bit));
        int64_t rest = larger(0, size % (2 * bit) - bit), count = runs * bit + rest;
        struct span first = blocks_at(plan, all, bit, bit), last = blocks_at(plan, all, size - rest, rest);
        copy_blocks(plan, out, bit, first, 2 * bit, bit, runs);
        plan_copy(plan, blocks_at(plan, out, runs * bit, rest), last);
        plan_send(plan, blocks_at(plan, out, 0, count), (int)((rank + bit) % size));
        plan_wait_for(plan,
                      plan_receive(plan, blocks_at(plan, in, 0, count), modulo((int)(rank - bit), size)));
        copy_blocks(plan, first, 2 * bit, in, bit, bit, runs);
        plan_copy(plan, last, blocks_at(plan, in, runs * bit, rest));
    }
    plan_copy_strided(plan, receive_block(plan, rank), -room, blocks_at(plan, all, 0, 1), each, rank + 1);
    plan_copy_strided(plan, receive_block(plan, size - 1), -room, blocks_at(plan, all, rank + 1, 1), each,
                      size - rank - 1);
}

// `rows` has a row for each rank of this host, with a block for each rank of the group. Leaders exchange its
// columns, one message for each pair of hosts.
static void transpose_among_leaders(struct plan *plan, struct span rows, int own_host)
{
    const struct hosts *hosts = &plan->hosts;
    int64_t size = hosts->size;
    int here = host_size(hosts, own_host);
    struct span out = plan_scratch(plan, rows.bytes), in = plan_scratch(plan, rows.bytes);
    for (int position = 0; position < size; position++)
        copy_blocks(plan, blocks_at(plan, out, (int64_t)position * here, 1), 1,
                    blocks_at(plan, rows, rank_at(hosts, position), 1), size, 1, here);

    for (int round = 0; round < hosts->count; round++) {
        int host = modulo(round - own_host, hosts->count);
        int64_t first = (int64_t)host_first(hosts, host) * here,
                count = (int64_t)host_size(hosts, host) * here;
        if (host == own_host)
            continue;
        plan_limit(plan, TRANSFERS_AT_ONCE - 2);
        plan_send(plan, blocks_at(plan, out, first, count), host_leader(hosts, host));
        plan_receive(plan, blocks_at(plan, in, first, count), host_leader(hosts, host));
    }
    plan_wait(plan);

    for (int host = 0; host < hosts->count; host++) {
        int first = host_first(hosts, host), there = host_size(hosts, host);
        for (int i = 0; i < there; i++)
            copy_blocks(plan, blocks_at(plan, rows, rank_at(hosts, first + i), 1), size,
                        blocks_at(plan, host == own_host ? out : in, (int64_t)first * here + i, 1), there, 1,
                        here);
    }
}

void alltoall_by_hosts(struct plan *plan)
{
    const struct hosts *hosts = &plan->hosts;
    int host = host_of_rank(hosts, plan->rank), leader = host_leader(hosts, host),
        first = host_first(hosts, host);
    int row_count = plan->rank == leader ? host_size(hosts, host) : 1;
    int64_t size = hosts->size;
    struct span sent = blocks_at(plan, whole(plan, REGION_SEND), 0, size);
    struct span rows = plan_scratch(plan, row_count * sent.bytes);
    if (plan->rank == leader) {
        for (int i = 1; i < row_count; i++)
            plan_receive(plan, blocks_at(plan, rows, i * size, size), rank_at(hosts, first + i));
        plan_copy(plan, rows, sent);
        plan_wait(plan);
        transpose_among_leaders(plan, rows, host);
        for (int i = 1; i < row_count; i++)
            plan_send(plan, blocks_at(plan, rows, i * size, size), rank_at(hosts, first + i));
    } else {
        plan_send(plan, sent, leader);
        plan_wait_for(plan, plan_receive(plan, rows, leader));
    }
    plan_copy_strided(plan, receive_block(plan, 0), plan->shape.room, blocks_at(plan, rows, 0, 1),
                      plan->shape.bytes, hosts->size);
}
