// Reductions for --reproducible. No partial result travels: one rank gets all operands of an element, and
// reduces them in the order of operand_order.h.
#include "coll/sched/algorithms.h"

// Room for one vector of each of several ranks.
struct operands {
    struct span first;
    int count;
};

static struct operands operands_new(struct plan *plan, int count, int64_t bytes)
{
    return (struct operands){span_part(plan_scratch(plan, count * bytes), 0, bytes), count};
}

static struct span operand(struct operands operands, int index)
{
    return span_part(operands.first, index * operands.first.bytes, operands.first.bytes);
}

static void reduce_operands(struct plan *plan, struct span out, struct operands operands)
{
    plan_wait(plan);
    struct step *sort = plan_step(plan, STEP_SORT);
    sort->to = operands.first;
    sort->repeats = operands.count;
    struct span sum = operand(operands, operands.count - 1);
    for (int i = operands.count - 2; i >= 0; i--)
        plan_reduce(plan, i == 0 ? out : sum, operand(operands, i), sum);
    if (operands.count == 1)
        plan_copy(plan, out, sum);
}

// ---- Whole vectors

// Bounds the memory of a rank that takes all others' vectors.
static int64_t segment_length(const struct plan *plan)
{
    enum { ALL_SEGMENTS_BYTES = 8 << 20 };
    return smaller(plan->shape.bytes,
                   round_up(larger(ALL_SEGMENTS_BYTES / plan->hosts.size, 1), plan->shape.unit));
}

void plan_reduce_reproducibly(struct plan *plan, struct span input, struct span output, int root)
{
    int64_t length = segment_length(plan);
    struct operands operands = operands_new(plan, plan->hosts.size, plan->rank == root ? length : 0);
    for (int64_t i = 0; i < segment_count(input, length); i++) {
        struct span own = segment_of(input, length, i);
        operands.first.bytes = own.bytes;
        if (plan->rank != root) {
            plan_wait(plan);
            plan_send(plan, own, root);
            continue;
        }
        for (int rank = 0; rank < operands.count; rank++) {
            plan_limit(plan, TRANSFERS_AT_ONCE);
            if (rank != root)
                plan_receive(plan, operand(operands, rank), rank);
        }
        plan_copy(plan, operand(operands, root), own);
        reduce_operands(plan, segment_of(output, length, i), operands);
    }
}

void reproducible_at_root(struct plan *plan)
{
    plan_reduce_reproducibly(plan, input_of(plan), whole(plan, REGION_RECEIVE), plan->shape.root);
}

// Bruck's allgather leaves this rank's vector first, so the vectors are then rotated into rank order.
void reproducible_everywhere(struct plan *plan)
{
    int size = plan->hosts.size, rank = plan->rank;
    int64_t bytes = plan->shape.bytes;
    struct span gathered = plan_scratch(plan, size * bytes);
    struct operands operands = operands_new(plan, size, bytes);
    plan_copy(plan, gathered, input_of(plan));
    for (int64_t held = 1; held < size; held *= 2) {
        int64_t moved = smaller(held, size - held) * bytes;
        plan_send(plan, span_part(gathered, 0, moved), modulo(rank - (int)held, size));
        plan_wait_for(
            plan, plan_receive(plan, span_part(gathered, held * bytes, moved), (int)((rank + held) % size)));
    }
    plan_copy(plan, span_part(operands.first, rank * bytes, (size - rank) * bytes), gathered);
    plan_copy(plan, span_part(operands.first, 0, rank * bytes),
              span_part(gathered, (size - rank) * bytes, rank * bytes));
    reduce_operands(plan, whole(plan, REGION_RECEIVE), operands);
}

void reproducible_scan(struct plan *plan)
{
    int size = plan->hosts.size, rank = plan->rank;
    int64_t length = segment_length(plan);
    struct span input = input_of(plan);
    struct operands operands = operands_new(plan, rank + (plan->shape.kind == COLL_SCAN), length);
    for (int64_t i = 0; i < segment_count(input, length); i++) {
        struct span own = segment_of(input, length, i);
        operands.first.bytes = own.bytes;
        for (int distance = 1; distance < size; distance++) {
            plan_limit(plan, TRANSFERS_AT_ONCE);
            if (rank + distance < size)
                plan_send(plan, own, rank + distance);
            if (rank >= distance)
                plan_receive(plan, operand(operands, rank - distance), rank - distance);
        }
        if (operands.count > rank)
            plan_copy(plan, operand(operands, rank), own);
        if (operands.count > 0)
            reduce_operands(plan, segment_of(whole(plan, REGION_RECEIVE), length, i), operands);
    }
}

// ---- A share for each rank

static struct span share_of(const struct plan *plan, struct span vector, int rank)
{
    int64_t unit = plan->shape.unit, units = vector.bytes / unit, size = plan->hosts.size;
    int64_t start = units / size * rank + smaller(rank, units % size);
    return span_part(vector, start * unit, (units / size + (rank < units % size)) * unit);
}

static struct span input_share(const struct plan *plan, int rank)
{
    return kind_scatters_result(plan->shape.kind) ? send_block(plan, rank)
                                                  : share_of(plan, input_of(plan), rank);
}

static void reduce_own_share(struct plan *plan, struct span out)
{
    int size = plan->hosts.size, rank = plan->rank;
    struct operands operands = operands_new(plan, size, out.bytes);
    for (int distance = 1; distance < size; distance++) {
        int to = (rank + distance) % size, from = modulo(rank - distance, size);
        plan_limit(plan, TRANSFERS_AT_ONCE);
        plan_receive(plan, operand(operands, from), from);
        plan_send(plan, input_share(plan, to), to);
    }
    plan_copy(plan, operand(operands, rank), input_share(plan, rank));
    reduce_operands(plan, out, operands);
}

void reproducible_in_shares(struct plan *plan)
{
    if (kind_scatters_result(plan->shape.kind)) {
        reduce_own_share(plan, receive_block(plan, 0));
        return;
    }
    int size = plan->hosts.size, rank = plan->rank, root = plan->shape.root;
    bool is_for_all = plan->shape.kind == COLL_ALLREDUCE, gets_result = is_for_all || rank == root;
    struct span output = whole(plan, REGION_RECEIVE), own = share_of(plan, output, rank);
    if (!gets_result)
        own = plan_scratch(plan, own.bytes);
    reduce_own_share(plan, own);
    for (int distance = 1; distance < size; distance++) {
        int to = (rank + distance) % size, from = modulo(rank - distance, size);
        plan_limit(plan, TRANSFERS_AT_ONCE);
        if (gets_result)
            plan_receive(plan, share_of(plan, output, from), from);
        if (is_for_all || to == root)
            plan_send(plan, own, to);
    }
}
