// Which host each rank goes to: first how many ranks each host gets, and then which ones.
#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/hosts.h"
#include "mpirun/plan/placement.h"
#include "mpirun/plan/topology.h"

// One of a program's hosts.
struct share {
    int host;
    int room;  // how many more ranks it takes in this pass
    int turn;  // how many it takes before the next host's turn
    int count; // how many it has been given
};

struct host_shares {
    struct share *of;
    int count;
};

static bool forbids_oversubscription(const struct placement *placement)
{
    return placement->oversubscription == OVERSUBSCRIBE_NO;
}

static bool counts_objects(const struct placement *placement)
{
    return placement->map_by > LEVEL_NODE &&
           (placement->per_object || placement->span || placement->rank_by == RANK_BY_SPAN);
}

// A single host takes all the ranks that were asked for, whatever its hardware.
static bool depends_on_shape(const struct launch_plan *plan, const struct plan_host *host)
{
    const struct placement *placement = &plan->placement;
    if (placement->sequential)
        return false;
    bool has_choice = plan->host_count > 1 || forbids_oversubscription(placement);
    for (int i = 0; i < plan->app_count; i++)
        has_choice |= plan->apps[i].request->rank_count == 0;
    if (placement->per_object || placement->per_host)
        return counts_objects(placement) || (forbids_oversubscription(placement) && !host->slots);
    return has_choice && (!host->slots || counts_objects(placement));
}

bool plan_depends_on_other_hosts(const struct launch_plan *plan)
{
    for (int i = 0; i < plan->host_count; i++)
        if (!plan->hosts[i].is_local && depends_on_shape(plan, &plan->hosts[i]))
            return true;
    return false;
}

static status complete_shapes(struct launch_plan *plan)
{
    struct host_shape local = {{0}};
    for (struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        if (host->shape.count[LEVEL_NODE] || !depends_on_shape(plan, host))
            continue;
        if (!local.count[LEVEL_NODE])
            TRY(host_shape_measure(&plan->placement, &local));
        host->shape = local;
    }
    return OK;
}

static int slots_of(const struct launch_plan *plan, const struct plan_host *host)
{
    int cpus = host->shape.count[cpu_level(&plan->placement)];
    if (host->slots)
        return host->slots;
    if (plan->slot_level && host->shape.count[plan->slot_level])
        return host->shape.count[plan->slot_level];
    return (int)larger((cpus ? cpus : allowed_cpu_count()) / larger(plan->placement.cpus_per_rank, 1), 1);
}

static int objects_of(const struct launch_plan *plan, const struct plan_host *host)
{
    return counts_objects(&plan->placement) ? (int)larger(host->shape.count[plan->placement.map_by], 1) : 1;
}

// How many ranks of one program a host is meant to get.
static int64_t quota_of(const struct launch_plan *plan, const struct plan_host *host)
{
    int per_host = plan->placement.per_host;
    int64_t by_objects = (int64_t)plan->placement.per_object * objects_of(plan, host);
    if (per_host && by_objects)
        return smaller(per_host, by_objects);
    return per_host || by_objects ? per_host + by_objects : slots_of(plan, host) - host->rank_count;
}

// The most ranks that a host may hold.
static int limit_of(const struct launch_plan *plan, const struct plan_host *host)
{
    if (forbids_oversubscription(&plan->placement))
        return slots_of(plan, host);
    return host->max_slots ? (int)larger(host->max_slots, host->slots) : RANKS_MAX;
}

static void add_rank(struct launch_plan *plan, int app, int host, char *cpus)
{
    plan->ranks = room_for_one_more(plan->ranks, plan->rank_count, sizeof *plan->ranks);
    plan->ranks[plan->rank_count++] = (struct plan_rank){host, app, cpus};
    plan->hosts[host].rank_count++;
}

// Assigns `wanted` ranks round-robin until no host has room, and returns how many remain. With a plan, the
// ranks are also numbered in that order.
static int assign_round_robin(const struct host_shares *shares, int wanted, struct launch_plan *plan, int app)
{
    for (int before = -1; wanted && wanted != before;) {
        before = wanted;
        for (struct share *share = shares->of; share < shares->of + shares->count; share++) {
            int taken = (int)larger(smaller(wanted, smaller(share->room, share->turn)), 0);
            share->room -= taken;
            share->count += taken;
            wanted -= taken;
            while (plan && taken--)
                add_rank(plan, app, share->host, NULL);
        }
    }
    return wanted;
}

static status count_ranks(const struct launch_plan *plan, const struct host_shares *shares, int wanted)
{
    const struct placement *placement = &plan->placement;
    int64_t room = 0;
    for (struct share *share = shares->of; share < shares->of + shares->count; share++) {
        const struct plan_host *host = &plan->hosts[share->host];
        share->room = (int)larger(smaller(quota_of(plan, host), limit_of(plan, host) - host->rank_count), 0);
        bool takes_turns = !placement->per_object && (placement->map_by == LEVEL_NODE || placement->span);
        share->turn = takes_turns ? objects_of(plan, host) : RANKS_MAX;
        room += share->room;
    }
    if (plan->rank_count + (wanted ? wanted : room) > RANKS_MAX)
        return fail(MPI_ERR_ARG, "a job has at most %d ranks", RANKS_MAX);
    if (!wanted && !room)
        return fail(MPI_ERR_ARG, "no slot is left for a program that has no -n");
    int left = assign_round_robin(shares, wanted ? wanted : (int)room, NULL, 0);
    if (left && (placement->per_object || placement->per_host))
        return fail(MPI_ERR_ARG, "%d ranks were asked for, and %d on each %s makes room for only %d", wanted,
                    placement->per_object ? placement->per_object : placement->per_host,
                    level_name(placement->per_object ? placement->map_by : LEVEL_NODE), (int)room);

    // Ranks beyond the slots are spread evenly.
    for (struct share *share = shares->of; share < shares->of + shares->count; share++) {
        const struct plan_host *host = &plan->hosts[share->host];
        share->room = limit_of(plan, host) - host->rank_count - share->count;
        share->turn = 1;
    }
    left = assign_round_robin(shares, left, NULL, 0);
    if (left)
        return fail(MPI_ERR_ARG, "%d ranks were asked for, and %s allows only %d", wanted,
                    forbids_oversubscription(placement) ? "NOOVERSUBSCRIBE" : "max_slots", wanted - left);
    return OK;
}

static void number_ranks(struct launch_plan *plan, const struct host_shares *shares, int app)
{
    int total = 0;
    for (struct share *share = shares->of; share < shares->of + shares->count; share++) {
        total += share->room = share->count;
        share->turn = plan->placement.rank_by == RANK_BY_NODE   ? 1
                      : plan->placement.rank_by == RANK_BY_SPAN ? objects_of(plan, &plan->hosts[share->host])
                                                                : RANKS_MAX;
    }
    assign_round_robin(shares, total, plan, app);
}

static bool is_left_out(const struct launch_plan *plan, int host)
{
    return plan->placement.no_local && plan->hosts[host].is_local;
}

static status no_host_is_left(void)
{
    return fail(MPI_ERR_ARG, "NOLOCAL leaves no host to run on");
}

static status map_by_policy(struct launch_plan *plan, int app)
{
    const struct app_request *request = plan->apps[app].request;
    SCOPED bool *seen = allocate_zeroed((size_t)plan->host_count, sizeof(bool));
    SCOPED struct share *each = allocate_zeroed((size_t)plan->host_count, sizeof(struct share));
    struct host_shares shares = {each, 0};
    for (int i = 0; i < request->hosts.count; i++) {
        int host = request->hosts.entries[i].host;
        if (!seen[host] && !is_left_out(plan, host))
            each[shares.count++].host = host;
        seen[host] = true;
    }
    if (shares.count == 0)
        return no_host_is_left();
    TRY(count_ranks(plan, &shares, request->rank_count));
    number_ranks(plan, &shares, app);
    return OK;
}

static int turn_of(const struct launch_plan *plan, const struct host_list *list, int64_t index)
{
    const struct placement *placement = &plan->placement;
    const struct host_entry *entry = &list->entries[index];
    if (!entry->cpus && is_left_out(plan, entry->host))
        return 0;
    if (!placement->whole_entries)
        return 1;
    if (!placement->per_host)
        return (int)larger(entry->slots, 1);
    return index > 0 && entry[-1].host == entry->host ? 0 : placement->per_host; // a line for each slot
}

// Follows the hosts as they were written, and starts again at their end. Programs that share a list carry on
// along it.
static status map_in_sequence(struct launch_plan *plan, int app)
{
    const struct app_request *request = plan->apps[app].request;
    const struct host_list *list = &request->hosts;
    int64_t lap = 0, skipped = 0;
    for (int i = 0; i < list->count; i++)
        lap += turn_of(plan, list, i);
    if (lap == 0)
        return no_host_is_left();
    for (int earlier = 0; earlier < app; earlier++)
        if (plan->apps[earlier].request->hosts.entries == list->entries)
            skipped += plan->apps[earlier].rank_count;
    int64_t end = request->rank_count ? skipped + request->rank_count : larger(lap, skipped + 1);
    if (list->entries[0].cpus && end > lap)
        return fail(MPI_ERR_ARG, "the rankfile lacks rank %d", (int)lap);
    if (plan->rank_count + end - skipped > RANKS_MAX)
        return fail(MPI_ERR_ARG, "a job has at most %d ranks", RANKS_MAX);

    for (int64_t position = 0, i = 0; position < end; i = (i + 1) % list->count) {
        const struct host_entry *entry = &list->entries[i];
        for (int turn = turn_of(plan, list, i); turn && position < end; turn--)
            if (position++ >= skipped)
                add_rank(plan, app, entry->host, entry->cpus);
    }
    return OK;
}

status plan_map(struct launch_plan *plan)
{
    TRY(complete_shapes(plan));
    for (int i = 0; i < plan->app_count; i++) {
        struct plan_app *app = &plan->apps[i];
        app->first_rank = plan->rank_count;
        TRY(plan->placement.sequential ? map_in_sequence(plan, i) : map_by_policy(plan, i));
        app->rank_count = plan->rank_count - app->first_rank;
    }
    if (plan->options.stdin_rank >= plan->rank_count)
        return fail(MPI_ERR_ARG, "--stdin: there is no rank %d", plan->options.stdin_rank);

    int64_t slots = 0;
    for (const struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++)
        slots += larger(slots_of(plan, host), host->rank_count);
    if (!plan->universe_size)
        plan->universe_size = (int)smaller(slots, RANKS_MAX);
    environment_add_job_address(plan);
    return OK;
}
