#include "coll/algorithms/select.h"

#include "base/memory.h"

enum spread {
    ANYWHERE,
    ONE_HOST,
    SHARED_HOSTS, // several hosts, with two ranks or more on average
    TWO_GROUPS,   // an intercommunicator
};

#define KB INT64_C(1024)

// The first rule that fits is taken. A limit of 0 is none.
static const struct rule {
    enum collective_kind kind;
    algorithm *algorithm;
    enum spread spread;
    int ranks, per_host;
    int64_t block, total; // bytes: for one rank, and for all of them
} rules[] = {
#define RULE(collective, ...)                                                                                \
    {                                                                                                        \
        .kind = COLL_##collective, .algorithm = __VA_ARGS__                                                  \
    }
    RULE(BCAST, bcast_across, TWO_GROUPS),
    RULE(BCAST, bcast_by_tree),

    RULE(REDUCE, reduce_across, TWO_GROUPS),
    RULE(REDUCE, reduce_by_tree),

    RULE(ALLREDUCE, allreduce_across, TWO_GROUPS),
    RULE(ALLREDUCE, allreduce_flat, .ranks = 2),
    RULE(ALLREDUCE, allreduce_by_hosts, ONE_HOST, .total = 2 * KB),
    RULE(ALLREDUCE, allreduce_flat, ONE_HOST),
    RULE(ALLREDUCE, allreduce_by_hosts),

    RULE(REDUCE_SCATTER, reduce_scatter_across, TWO_GROUPS),
    RULE(REDUCE_SCATTER, reduce_scatter_pairwise, .ranks = 3),
    RULE(REDUCE_SCATTER, reduce_scatter_by_allreduce, .block = KB),
    RULE(REDUCE_SCATTER, reduce_scatter_by_allreduce, SHARED_HOSTS, .total = 32 * KB * KB),
    RULE(REDUCE_SCATTER, reduce_scatter_pairwise),

    RULE(SCAN, scan_by_doubling, .block = 16 * KB),
    RULE(SCAN, scan_by_pipeline),

    RULE(GATHER, gather_directly, .ranks = TRANSFERS_AT_ONCE),
    RULE(GATHER, gather_by_tree),

    RULE(SCATTER, scatter_directly, .ranks = TRANSFERS_AT_ONCE),
    RULE(SCATTER, scatter_by_tree),

    RULE(ALLGATHER, exchange_pairwise, .ranks = 4),
    RULE(ALLGATHER, allgather_across, TWO_GROUPS),
    RULE(ALLGATHER, allgather_by_hosts, ONE_HOST, .total = 4 * KB),
    RULE(ALLGATHER, allgather_by_doubling, ONE_HOST),
    RULE(ALLGATHER, allgather_by_hosts, .block = 32 * KB),
    RULE(ALLGATHER, allgather_by_ring),

    RULE(ALLTOALL, exchange_pairwise, TWO_GROUPS),
    RULE(ALLTOALL, exchange_pairwise, .ranks = 4),
    RULE(ALLTOALL, alltoall_by_hosts, SHARED_HOSTS, .ranks = 256, .per_host = 32, .total = 8 * KB),
    RULE(ALLTOALL, alltoall_by_hosts, ONE_HOST, .ranks = 16, .total = KB),
    RULE(ALLTOALL, exchange_pairwise, .ranks = 7),
    RULE(ALLTOALL, alltoall_by_bruck, .block = 256),
    RULE(ALLTOALL, exchange_pairwise),
    RULE(ALLTOALLV, exchange_pairwise),

    RULE(NEIGHBOR_ALLTOALL, exchange_with_neighbours),
#undef RULE
};

// The kind whose rules apply.
static enum collective_kind family_of(enum collective_kind kind)
{
    switch (kind) {
    case COLL_BARRIER: return COLL_ALLREDUCE; // of nothing
    case COLL_GATHERV: return COLL_GATHER;
    case COLL_SCATTERV: return COLL_SCATTER;
    case COLL_ALLGATHERV: return COLL_ALLGATHER;
    case COLL_ALLTOALLW: return COLL_ALLTOALLV;
    case COLL_REDUCE_SCATTER_BLOCK: return COLL_REDUCE_SCATTER;
    case COLL_EXSCAN: return COLL_SCAN;
    default: return kind_is_neighbourly(kind) ? COLL_NEIGHBOR_ALLTOALL : kind;
    }
}

static bool is_spread(const struct plan *plan, enum spread spread)
{
    switch (spread) {
    case ONE_HOST: return plan->hosts.count == 1;
    case SHARED_HOSTS: return plan->hosts.count > 1 && hosts_are_shared(&plan->hosts);
    case TWO_GROUPS: return plan->remote_size > 0;
    default: return true;
    }
}

static bool is_within(int64_t value, int64_t limit)
{
    return limit == 0 || value <= limit;
}

algorithm *select_algorithm(const struct plan *plan)
{
    enum collective_kind kind = plan->shape.kind, family = family_of(kind);
    int64_t ranks = larger(plan->hosts.size, plan->remote_size), bytes = plan->shape.bytes;
    bool is_total = kind_reduces(kind) || kind == COLL_ALLGATHERV;
    int64_t block = is_total ? bytes / ranks : bytes,
            total = is_total ? bytes : smaller(bytes, INT32_MAX) * ranks;
    const struct rule *rule = rules;
    while (rule->kind != family || !is_spread(plan, rule->spread) || !is_within(ranks, rule->ranks) ||
           !is_within(plan->hosts.largest, rule->per_host) || !is_within(block, rule->block) ||
           !is_within(total, rule->total))
        rule++;
    return rule->algorithm;
}

struct schedule *schedule_build(struct plan *plan)
{
    // Going by hosts would take the ranks out of their order.
    if (plan->shape.keeps_rank_order && plan->hosts.ranks)
        plan->hosts = hosts_apart(plan->hosts.size);
    if (plan->shape.is_afresh)
        exchange_pairwise(plan);
    else
        select_algorithm(plan)(plan);
    plan_wait(plan);
    if (plan->shape.copies_input)
        plan_copy_short_inputs(plan);
    struct schedule schedule = {.shape = plan->shape,
                                .references = 1,
                                .step_count = plan->step_count,
                                .steps = plan->steps,
                                .scratch_bytes = plan->scratch_bytes};
    return duplicate(&schedule, sizeof schedule);
}
