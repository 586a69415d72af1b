#include "coll/select.h"

#include "base/settings.h"
#include "coll/coll.h"

#include <inttypes.h>

// The properties of a call that a row may require in `needs`.
enum trait {
    ONE_HOST = 1 << 0,
    SHARED_HOSTS = 1 << 1, // several hosts, with two ranks or more on average
    TWO_GROUPS = 1 << 2,   // an intercommunicator
    OVERSUBSCRIBED = 1 << 3,
    OFFLOAD = 1 << 4, // the program's own blocking call, with UCC switched on
    SHARING = 1 << 5, // ONE_HOST or SHARED_HOSTS, with two ranks or more
    LAYOUT_TRAITS = (1 << 6) - 1,

    BLOCKING = 1 << 6,      // a blocking call on an intracommunicator of two ranks or more
    EVEN = 1 << 7,          // the kind is the family's own, and not its v form
    PIECES = 1 << 8,        // a reduction that can be cut between elements every PIECE_BYTES
    KERNEL = 1 << 9,        // a predefined operation on elements that divide a cache line
    ROUNDS = 1 << 10,       // see reduction_rounds
    REPRODUCIBLE = 1 << 11, // see needs_reproducible_order
};

#define KB INT64_C(1024)
#define ROW(backend_name, member, function, row_flags, ...)                                                  \
    {                                                                                                        \
        .backend = &backend_name##_backend, .member = (function), .name = #function, .flags = (row_flags),   \
        .needs = __VA_ARGS__                                                                                 \
    }
#define UCC                                                                                                  \
    {                                                                                                        \
        .backend = &offload_backend, .name = "", .needs = OFFLOAD | BLOCKING | EVEN                          \
    }
#define SCHED(function, flags, ...) ROW(sched, plan, function, flags, __VA_ARGS__)
#define SHM(function, flags, ...) ROW(shm, move, function, flags, BLOCKING | SHARING | __VA_ARGS__)
#define SHM_REDUCE(function, flags, ...)                                                                     \
    ROW(shm, reduce, function, STAGED | (flags), BLOCKING | SHARING | PIECES | __VA_ARGS__)

// A reduction must round alike before and after its communicator has a segment. One that synchronises sets
// the segment up first. The others may not wait for that, and have a schedule that adds in the same order.
#define IN_RANK_ORDER(function, schedule, ...)                                                               \
    SHM_REDUCE(function, 0, __VA_ARGS__), SCHED(schedule, STAGED, BLOCKING | PIECES | ROUNDS | __VA_ARGS__)

#define RULES(family, ...) [COLL_##family] = {#family, (const struct rule[]){__VA_ARGS__}}

// The first row that fits is taken, and each family's last fits every call. Broadcasts, gathers and scatters
// have no limits on bytes, because a receiver may have more room than is sent.
// clang-format off
static const struct family {
    const char *name;
    const struct rule *rules;
} families[COLL_KINDS] = {
    RULES(BARRIER, UCC,
        SHM(barrier_in_slots, SYNCHRONISES, 0),
        SCHED(allreduce_inter, 0, TWO_GROUPS),
        SCHED(allreduce_flat, 0, 0, .ranks = 2),
        SCHED(allreduce_by_hosts, 0, 0)),
    RULES(BCAST, UCC,
        SHM(stream_from_root, STAGED, ONE_HOST),
        SCHED(bcast_inter, 0, TWO_GROUPS),
        SCHED(bcast_by_tree, 0, 0)),
    RULES(GATHER,
        SHM(stream_to_root, STAGED, ONE_HOST),
        SCHED(gather_directly, 0, 0, .ranks = TRANSFERS_AT_ONCE),
        SCHED(gather_by_tree, 0, 0)),
    RULES(SCATTER,
        SHM(stream_from_root, STAGED, ONE_HOST | EVEN),
        SHM(scatter_listed, 0, ONE_HOST, .ranks = LISTED_RANKS_MAX),
        SCHED(scatter_directly, 0, 0, .ranks = TRANSFERS_AT_ONCE),
        SCHED(scatter_by_tree, 0, 0)),
    RULES(ALLGATHER, UCC,
        SHM(exchange_at_once, STAGED | SYNCHRONISES, ONE_HOST | EVEN, .block = HALF_BYTES),
        SHM(allgather_in_rounds, SYNCHRONISES, ONE_HOST),
        SCHED(exchange_pairwise, 0, 0, .ranks = 4),
        SCHED(allgather_inter, 0, TWO_GROUPS),
        SCHED(allgather_by_hosts, 0, ONE_HOST, .total = 4 * KB),
        SCHED(allgather_by_doubling, 0, ONE_HOST),
        SCHED(allgather_by_hosts, 0, 0, .block = 32 * KB),
        SCHED(allgather_by_ring, 0, 0)),
    RULES(ALLTOALL, UCC,
        SHM(exchange_at_once, STAGED | SYNCHRONISES, ONE_HOST, .others = HALF_BYTES),
        SCHED(exchange_pairwise, 0, 0, .ranks = 2),
        SHM(exchange_listed, SYNCHRONISES, ONE_HOST, .ranks = LISTED_RANKS_MAX, .others = LISTED_BYTES_MAX),
        SCHED(exchange_pairwise, 0, TWO_GROUPS),
        SCHED(exchange_pairwise, 0, 0, .ranks = 4),
        SCHED(alltoall_by_hosts, 0, SHARED_HOSTS, .ranks = 256, .per_host = 32, .total = 8 * KB),
        SCHED(alltoall_by_hosts, 0, ONE_HOST, .ranks = 16, .total = KB),
        SCHED(exchange_pairwise, 0, 0, .ranks = 7),
        SCHED(alltoall_by_bruck, 0, 0, .block = 256),
        SCHED(exchange_pairwise, 0, 0)),
    RULES(ALLTOALLV,
        SHM(exchange_listed, SYNCHRONISES, ONE_HOST, .ranks = LISTED_RANKS_MAX),
        SCHED(exchange_pairwise, 0, 0)),
    RULES(NEIGHBOR_ALLTOALL, SCHED(exchange_with_neighbours, 0, 0)),
    // For short vectors, reducing at the root alone beats sharing the work. That holds up to larger sizes on
    // an oversubscribed host, where each shared step waits for a round of context switches. The other ranks
    // return at once if their vectors fit in HALF_BYTES.
    RULES(REDUCE,
        SCHED(reproducible_at_root, STAGED, REPRODUCIBLE, .sum = 256 * KB),
        SCHED(reproducible_in_shares, STAGED, REPRODUCIBLE),
        UCC,
        SHM_REDUCE(reduce_at_root, 0, ONE_HOST, .ranks = 2),
        IN_RANK_ORDER(reduce_at_root, reduce_linearly, ONE_HOST, .sum = 64 * KB),
        IN_RANK_ORDER(reduce_at_root, reduce_linearly, ONE_HOST | OVERSUBSCRIBED, .total = HALF_BYTES, .sum = 2048 * KB),
        SHM_REDUCE(reduce_in_rings, SYNCHRONISES, KERNEL | ONE_HOST, .least = 128 * KB),
        SCHED(reduce_inter, 0, TWO_GROUPS),
        SCHED(reduce_by_tree, STAGED, 0)),
    RULES(ALLREDUCE,
        SHM_REDUCE(reproducible_in_slots, SYNCHRONISES, REPRODUCIBLE | ONE_HOST, .total = SLOT_DATA_BYTES, .sum = COPIED_VECTORS_BYTES),
        SHM_REDUCE(reproducible_in_halves, SYNCHRONISES, REPRODUCIBLE | ONE_HOST, .ranks = 64, .total = 4 * KB, .sum = COPIED_VECTORS_BYTES),
        SHM_REDUCE(reproducible_in_rounds, SYNCHRONISES, REPRODUCIBLE | ONE_HOST | KERNEL, .ranks = COPIED_VECTORS_BYTES / CACHE_LINE),
        SCHED(reproducible_everywhere, STAGED, REPRODUCIBLE, .total = 2 * KB, .sum = 1024 * KB),
        SCHED(reproducible_in_shares, STAGED, REPRODUCIBLE),
        UCC,
        SHM_REDUCE(allreduce_in_slots, SYNCHRONISES, 0, .total = SLOT_DATA_BYTES),
        SHM_REDUCE(reduce_in_rings, SYNCHRONISES, KERNEL | SHARED_HOSTS, .least = 32 * KB),
        SHM_REDUCE(allreduce_alone, SYNCHRONISES, KERNEL | ONE_HOST, .ranks = 2),
        SHM_REDUCE(allreduce_alone, SYNCHRONISES, ONE_HOST, .ranks = 8, .sum = 16 * KB),
        SHM_REDUCE(allreduce_in_pair, SYNCHRONISES, ONE_HOST, .ranks = 2),
        SHM_REDUCE(allreduce_alone, SYNCHRONISES, ONE_HOST | OVERSUBSCRIBED, .ranks = 64, .sum = 16 * KB),
        SHM_REDUCE(reduce_in_rings, SYNCHRONISES, KERNEL | ONE_HOST, .least = 256 * KB),
        SHM_REDUCE(allreduce_in_lines, SYNCHRONISES, KERNEL | ONE_HOST, .total = STAMPED_BYTES_MAX),
        SHM_REDUCE(reduce_in_shares, SYNCHRONISES, ONE_HOST),
        SHM_REDUCE(reduce_in_shares, SYNCHRONISES, 0, .total = HALF_BYTES),
        SCHED(allreduce_inter, 0, TWO_GROUPS),
        SCHED(allreduce_flat, STAGED, 0, .ranks = 2),
        SCHED(allreduce_flat, STAGED, ONE_HOST, .least = 2 * KB + 1),
        SCHED(allreduce_by_hosts, STAGED, 0)),
    RULES(REDUCE_SCATTER,
        SCHED(reproducible_in_shares, STAGED, REPRODUCIBLE),
        SCHED(reduce_scatter_inter, 0, TWO_GROUPS),
        SCHED(reduce_scatter_pairwise, STAGED, 0, .ranks = 2),
        SHM_REDUCE(reduce_in_rings, SYNCHRONISES, KERNEL | SHARED_HOSTS, .least = 32 * KB),
        SHM_REDUCE(reduce_in_rings, SYNCHRONISES, KERNEL | ONE_HOST, .least = 64 * KB),
        SHM_REDUCE(reduce_in_shares, SYNCHRONISES, 0, .least = 1, .total = HALF_BYTES),
        SCHED(reduce_scatter_pairwise, STAGED, 0, .ranks = 3),
        SCHED(reduce_scatter_flat, STAGED, ONE_HOST, .least = 2 * KB + 1, .block = KB),
        SCHED(reduce_scatter_by_hosts, STAGED, 0, .block = KB),
        SCHED(reduce_scatter_by_hosts, STAGED, SHARED_HOSTS, .total = 32 * KB * KB),
        SCHED(reduce_scatter_pairwise, STAGED, 0)),
    // A chain does the least work, but its last rank waits for every link.
    RULES(SCAN,
        SCHED(reproducible_scan, 0, REPRODUCIBLE),
        IN_RANK_ORDER(scan_in_chain, scan_by_pipeline, ONE_HOST, .ranks = 16),
        IN_RANK_ORDER(scan_in_chain, scan_by_pipeline, ONE_HOST, .ranks = 128, .total = SLOT_DATA_BYTES),
        IN_RANK_ORDER(scan_in_chain, scan_by_pipeline, ONE_HOST | OVERSUBSCRIBED, .ranks = 64),
        SCHED(scan_by_doubling, 0, 0, .block = 16 * KB),
        SCHED(scan_by_pipeline, 0, 0)),
};
// clang-format on

static enum collective_kind family_of(enum collective_kind kind)
{
    switch (kind) {
    case COLL_GATHERV: return COLL_GATHER;
    case COLL_SCATTERV: return COLL_SCATTER;
    case COLL_ALLGATHERV: return COLL_ALLGATHER;
    case COLL_ALLTOALLW: return COLL_ALLTOALLV;
    case COLL_REDUCE_SCATTER_BLOCK: return COLL_REDUCE_SCATTER;
    case COLL_EXSCAN: return COLL_SCAN;
    default: return kind_is_neighbourly(kind) ? COLL_NEIGHBOR_ALLTOALL : kind;
    }
}

// ---- Looking a call up

struct selector_query {
    unsigned traits;
    int64_t ranks, per_host, total;
};

static struct selector_query query_of(const struct hosts *hosts, int remote_size, enum collective_kind kind,
                                      int64_t bytes)
{
    int64_t ranks = larger(hosts->size, remote_size);
    unsigned layout = hosts->count == 1 ? ONE_HOST : hosts_are_shared(hosts) ? SHARED_HOSTS : 0;
    layout |= hosts_are_shared(hosts) ? SHARING : 0;
    bool is_total = kind_reduces(kind) || kind == COLL_ALLGATHERV;
    bytes = smaller(larger(bytes, 0), INT32_MAX);
    return (struct selector_query){layout | (remote_size ? TWO_GROUPS : 0) |
                                       (kind == family_of(kind) ? EVEN : 0),
                                   ranks, hosts->largest, is_total ? bytes : bytes * ranks};
}

static bool fits_layout(const struct rule *rule, const struct selector_query *query)
{
    return !(rule->needs & ~query->traits) && (!rule->ranks || query->ranks <= rule->ranks) &&
           (!rule->per_host || query->per_host <= rule->per_host);
}

static const struct rule *first_fit(const struct rule *rule, const struct selector_query *query)
{
    int64_t total = query->total, ranks = query->ranks;
    while (!fits_layout(rule, query) || total < rule->least || (rule->total && total > rule->total) ||
           (rule->block && total > rule->block * ranks) || (rule->sum && total * ranks > rule->sum) ||
           (rule->others && total * (ranks - 1) > rule->others * ranks))
        rule++;
    return rule;
}

algorithm *select_schedule(const struct plan *plan)
{
    struct hosts hosts = hosts_in_order(&plan->hosts, plan->shape.keeps_rank_order);
    struct selector_query query = query_of(&hosts, plan->remote_size, plan->shape.kind, plan->shape.bytes);
    return first_fit(families[family_of(plan->shape.kind)].rules, &query)->plan;
}

bool reduction_rounds(const struct collective *call)
{
    const struct datatype *element = call->op ? call->send.type->element : NULL;
    return keeps_rank_order(call) || (element && element->arithmetic >= ARITHMETIC_REAL);
}

// A request for HCOLL gets UCC, which replaced it. Fault tolerance rules UCC out, since a call there cannot
// be aborted.
static unsigned traits_of_job(void)
{
    return (job.oversubscribed ? OVERSUBSCRIBED : 0) |
           ((settings.ucc || settings.hcoll) && !settings.fault_tolerance ? OFFLOAD : 0);
}

static unsigned traits_of_reduction(const struct collective *call)
{
    int64_t unit = call->bytes > 0 ? reduction_type(call)->size : 1;
    bool has_kernel = op_kernel(call->op, call->send.type);
    if (!has_kernel && !keeps_rank_order(call))
        return 0;
    return (call->bytes <= PIECE_BYTES || PIECE_BYTES % unit == 0 ? PIECES : 0) |
           (has_kernel && CACHE_LINE % unit == 0 ? KERNEL : 0) | (reduction_rounds(call) ? ROUNDS : 0);
}

// A sum of two numbers is the same in either order. An intercommunicator's schedules honour --reproducible
// themselves.
static bool needs_reproducible_order(const struct collective *call)
{
    return settings.reproducible && call->op && call->bytes > 0 && !comm_is_inter(call->comm) &&
           reduction_rounds(call) && (call->comm->size > 2 || call->op != &builtin_ops[OP_SUM]);
}

const struct rule *select_anew(struct selection *last, const struct collective *call)
{
    struct comm *comm = call->comm;
    struct hosts hosts = hosts_in_order(hosts_of(comm), keeps_rank_order(call));
    struct selector_query query =
        query_of(&hosts, comm_is_inter(comm) ? comm->peer_count : 0, call->kind, call->bytes);
    query.traits |= traits_of_job() & (call->form == FORM_BLOCKING ? ~0U : ~(unsigned)OFFLOAD);
    if (call->form < FORM_NONBLOCKING && !comm_is_inter(comm) && comm->size > 1)
        query.traits |= BLOCKING;
    if (call->op)
        query.traits |= traits_of_reduction(call);
    query.traits |= needs_reproducible_order(call) ? REPRODUCIBLE : 0;
    const struct rule *rule = first_fit(families[family_of(call->kind)].rules, &query);
    while (rule->backend->supports && !rule->backend->supports(call, rule))
        rule = first_fit(rule + 1, &query);
    // Nothing is cached in a communicator's first calls or in an abort: `supports` may yet answer otherwise.
    if (call->sequence / SERIES + 1 >= CALLS_BEFORE_SEGMENT && !state_of(call)->abort)
        *last = (struct selection){selection_key(call), call->bytes, rule};
    return rule;
}

// ---- For --explain

static void explain_rule(const struct rule *rule, FILE *out)
{
    const struct {
        const char *words;
        int64_t bytes;
    } limits[] = {{"from", rule->least},
                  {"up to", rule->total},
                  {"each rank's block up to", rule->block},
                  {"all ranks' vectors up to", rule->sum},
                  {"blocks for the others up to", rule->others}};
    fprintf(out, "%s%s%s", rule->backend->name, *rule->name ? " " : "", rule->name);
    fputs(rule->needs & BLOCKING ? ", blocking" : "", out);
    fputs(rule->needs & REPRODUCIBLE ? ", if the order matters" : "", out);
    fputs(rule->needs & EVEN ? ", not the v form" : "", out);
    fputs(rule->needs & ROUNDS   ? ", if the order matters"
          : rule->needs & KERNEL ? ", predefined operation"
                                 : "",
          out);
    for (size_t i = 0; i < LENGTH(limits); i++)
        if (limits[i].bytes)
            fprintf(out, ", %s %" PRId64 " bytes", limits[i].words, limits[i].bytes);
    fputc('\n', out);
}

void coll_explain(struct comm *comm, FILE *out)
{
    const struct hosts *hosts = hosts_of(comm);
    struct selector_query query = query_of(hosts, 0, COLL_BARRIER, 0);
    char label[COMM_LABEL_BYTES];
    query.traits |= traits_of_job() | ~(unsigned)(LAYOUT_TRAITS | (settings.reproducible ? 0 : REPRODUCIBLE));
    fprintf(out, "collectives on %s take the first row that fits:\n", comm_label(comm, label));
    for (const struct family *family = families; family < families + COLL_KINDS; family++) {
        const char *name = family->name;
        for (const struct rule *rule = family->rules; rule; rule++) {
            if (!fits_layout(rule, &query))
                continue;
            fprintf(out, "  %-18s", name);
            explain_rule(rule, out);
            name = "";
            if (!(rule->needs & ~(unsigned)LAYOUT_TRAITS) && !(rule->least | rule->total | rule->block))
                break;
        }
    }
}
