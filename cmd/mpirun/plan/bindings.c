// Which CPUs each rank of this host runs on: first the object that it is mapped to, then its CPUs in that
// object.
#include "base/memory.h"
#include "base/text.h"
#include "boot/boot.h"
#include "mpirun/plan/placement.h"
#include "mpirun/plan/ranges.h"
#include "mpirun/plan/topology.h"

#include <hwloc/glibc-sched.h>

struct binder {
    const struct placement *placement;
    struct host_topology topology;
    int rank_count;
    hwloc_cpuset_t *cpus; // by local rank; empty for a rank that is not bound
};

// How many ranks each object of a level holds, and how many it has CPUs for.
struct load {
    int ranks, room;
};

static struct load *measure_room(const struct host_topology *topology, const struct objects *objects,
                                 int cpus_per_rank)
{
    struct load *loads = allocate_zeroed((size_t)objects->count, sizeof *loads);
    for (int object = 0; object < objects->count; object++) {
        int cpus = 0;
        for (int i = 0; i < topology->cpus.count; i++)
            cpus += hwloc_bitmap_intersects(objects->cpus[object], topology->cpus.cpus[i]);
        loads[object].room = (int)larger(cpus / larger(cpus_per_rank, 1), 1);
    }
    return loads;
}

// The first object that has room, or failing that, the first that is least overloaded.
static int take_object(const struct objects *objects, struct load *loads, hwloc_const_cpuset_t within,
                       hwloc_const_cpuset_t except)
{
    int best = -1;
    for (int i = 0; i < objects->count; i++)
        if (hwloc_bitmap_intersects(objects->cpus[i], within) &&
            !hwloc_bitmap_intersects(objects->cpus[i], except) &&
            (best < 0 || loads[i].ranks / loads[i].room < loads[best].ranks / loads[best].room))
            best = i;
    if (best >= 0)
        loads[best].ranks++;
    return best;
}

// Assigns ranks to the objects round-robin, or with ppr, N at a time. A full object is skipped until all are
// full.
static int *count_per_object(const struct binder *binder, const struct objects *objects)
{
    const struct placement *placement = binder->placement;
    SCOPED struct load *loads = measure_room(&binder->topology, objects, placement->cpus_per_rank);
    int *counts = allocate_zeroed((size_t)objects->count, sizeof(int));
    int room = 0;
    for (int object = 0; object < objects->count; object++)
        room += loads[object].room;
    for (int rank = 0, turn = 0; rank < binder->rank_count; turn++) {
        int object = (placement->per_object ? turn / placement->per_object : turn) % objects->count;
        if (placement->per_object || rank >= room || counts[object] < loads[object].room) {
            counts[object]++;
            rank++;
        }
    }
    return counts;
}

static status bind_in_object(struct binder *binder, int rank, hwloc_const_cpuset_t object,
                             const struct objects *targets, struct load *loads)
{
    for (int taken = 0; taken < larger(binder->placement->cpus_per_rank, 1); taken++) {
        int target = take_object(targets, loads, object, binder->cpus[rank]);
        if (target < 0)
            return fail(MPI_ERR_ARG, "PE=%d asks for more than the %d CPUs of a %s",
                        binder->placement->cpus_per_rank, taken,
                        level_name((enum level)larger(binder->placement->map_by, LEVEL_NODE)));
        hwloc_bitmap_or(binder->cpus[rank], binder->cpus[rank], targets->cpus[target]);
    }
    return OK;
}

static status bind_by_policy(struct binder *binder)
{
    const struct placement *placement = binder->placement;
    const struct host_topology *topology = &binder->topology;
    const struct objects *objects = &topology->objects[placement->map_by];
    const struct objects *targets = placement->cpus_per_rank ? &topology->cpus
                                    : placement->bind_to     ? &topology->objects[placement->bind_to]
                                                             : objects;
    SCOPED int *left = count_per_object(binder, objects);
    SCOPED struct load *loads = measure_room(topology, targets, 1);
    bool object_by_object =
        placement->rank_by == RANK_BY_FILL ||
        (placement->per_object && placement->rank_by != RANK_BY_SPAN && placement->rank_by != RANK_BY_OBJECT);
    for (int rank = 0, object = 0; rank < binder->rank_count; rank++) {
        while (left[object] == 0)
            object = (object + 1) % objects->count;
        TRY(bind_in_object(binder, rank, objects->cpus[object], targets, loads));
        left[object]--;
        if (!object_by_object)
            object = (object + 1) % objects->count;
    }
    return OK;
}

static void share_out_evenly(struct binder *binder)
{
    const struct objects *cpus = &binder->topology.cpus;
    for (int i = 0; i < cpus->count; i++) {
        hwloc_cpuset_t share = binder->cpus[(int64_t)i * binder->rank_count / cpus->count];
        hwloc_bitmap_or(share, share, cpus->cpus[i]);
    }
}

// "2-3" counts the host's cores, "1:0-2" those of package 1, and ';' joins several.
static status bind_to_slot(struct binder *binder, int rank, const char *slot)
{
    const struct host_topology *topology = &binder->topology;
    const struct objects *packages = &topology->objects[LEVEL_PACKAGE];
    SCOPED_STRINGS pieces = text_split(slot, ";");
    for (int i = 0; i < pieces.count; i++) {
        char *cores = pieces.items[i];
        const char *prefix = strchr(cores, ':') ? strsep(&cores, ":") : NULL;
        int package = 0;
        if ((prefix && !text_to_int(prefix, 0, packages->count - 1, &package)) ||
            !topology_select(topology,
                             prefix ? packages->cpus[package] : topology->objects[LEVEL_NODE].cpus[0], cores,
                             binder->cpus[rank]))
            return fail(MPI_ERR_ARG,
                        "the rankfile's slot=%.100s is not among the %d allowed cores in %d packages", slot,
                        topology->cpus.count, packages->count);
    }
    return OK;
}

// The list numbers the cores of the whole topology, so the topology is restricted to it only afterwards.
static status bind_in_order(struct binder *binder)
{
    struct host_topology *topology = &binder->topology;
    const char *list = binder->placement->cpu_list;
    SCOPED char *in_brackets = format_string("[%s]", list);
    SCOPED_STRINGS cores = {0};
    if (!ranges_expand(&cores, in_brackets))
        return fail(MPI_ERR_ARG, "%s is no list of cores", list);
    for (int rank = 0; rank < binder->rank_count; rank++)
        topology_select(topology, topology->objects[LEVEL_NODE].cpus[0], cores.items[rank % cores.count],
                        binder->cpus[rank]);
    return topology_keep_listed(topology, binder->placement);
}

// A rank that is not bound must still keep to the cores of --cpu-set.
static void confine_from(struct binder *binder, int first_rank)
{
    for (int rank = first_rank; rank < binder->rank_count && *binder->placement->cpu_list; rank++)
        hwloc_bitmap_copy(binder->cpus[rank], binder->topology.objects[LEVEL_NODE].cpus[0]);
}

// As in Hydra, ranks past the end of the list are not bound.
static status bind_to_system_cpus(struct binder *binder)
{
    SCOPED_STRINGS lists = text_split(binder->placement->rank_cpus, ":");
    hwloc_const_cpuset_t allowed = binder->topology.objects[LEVEL_NODE].cpus[0];
    for (int rank = 0; rank < smaller(binder->rank_count, lists.count); rank++) {
        const char *list = lists.items[rank];
        if (!topology_select_by_number(&binder->topology, list, binder->cpus[rank])) {
            SCOPED char *known = topology_describe(&binder->topology, allowed);
            return fail(MPI_ERR_ARG, "cannot bind a rank to CPUs %.100s: the job may use %s", list, known);
        }
    }
    confine_from(binder, lists.count);
    return OK;
}

static bool binds_by_default(const struct placement *placement)
{
    return placement->bind_to == LEVEL_DEFAULT && !placement->cpus_per_rank;
}

static status choose_cpus(struct binder *binder, char *const *slots)
{
    const struct placement *placement = binder->placement;
    if (placement->ordered && !slots)
        return bind_in_order(binder);
    TRY(topology_keep_listed(&binder->topology, placement));
    bool oversubscribed = binder->rank_count > binder->topology.cpus.count;
    if (slots) {
        for (int rank = 0; rank < binder->rank_count; rank++)
            TRY(bind_to_slot(binder, rank, slots[rank]));
    } else if (*placement->rank_cpus) {
        return bind_to_system_cpus(binder);
    } else if (placement->bind_to == LEVEL_NONE || (binds_by_default(placement) && oversubscribed)) {
        confine_from(binder, 0);
    } else if (binds_by_default(placement) && placement->map_by <= LEVEL_NODE) {
        share_out_evenly(binder);
    } else {
        return bind_by_policy(binder);
    }
    return OK;
}

static bool some_ranks_share_cpus(const struct binder *binder)
{
    for (int rank = 0; rank < binder->rank_count; rank++) {
        int inside = 0, cpus = hwloc_bitmap_weight(binder->cpus[rank]);
        for (int other = 0; other < binder->rank_count && cpus; other++)
            inside += hwloc_bitmap_isincluded(binder->cpus[other], binder->cpus[rank]);
        if (inside > cpus)
            return true;
    }
    return false;
}

static place place_of(hwloc_topology_t hwloc, hwloc_const_cpuset_t cpus)
{
    static const hwloc_obj_type_t types[PLACE_LEVELS] = {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE,
                                                         HWLOC_OBJ_L3CACHE};
    place found = 0;
    for (int level = 0; level < PLACE_LEVELS; level++) {
        const struct hwloc_obj *object =
            hwloc_get_next_obj_covering_cpuset_by_type(hwloc, cpus, types[level], NULL);
        unsigned number =
            object && hwloc_bitmap_isincluded(cpus, object->cpuset) ? object->logical_index + 1 : 0;
        found = found << PLACE_LEVEL_BITS | number % (1U << PLACE_LEVEL_BITS);
    }
    return found;
}

// A synthetic topology, as from HWLOC_SYNTHETIC, gives descriptions but no bindings.
static void publish(const struct binder *binder, struct bindings *bindings)
{
    hwloc_topology_t hwloc = binder->topology.hwloc;
    bindings->set_bytes = CPU_ALLOC_SIZE(hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(hwloc)) + 1);
    bindings->oversubscribed = bindings->oversubscribed || some_ranks_share_cpus(binder);
    for (int rank = 0; rank < binder->rank_count; rank++) {
        struct binding *binding = &bindings->of_rank[rank];
        if (hwloc_bitmap_iszero(binder->cpus[rank]))
            continue;
        binding->place = place_of(hwloc, binder->cpus[rank]);
        if (hwloc_topology_is_thissystem(hwloc)) {
            binding->cpus = allocate(bindings->set_bytes);
            hwloc_cpuset_to_glibc_sched_affinity(hwloc, binder->cpus[rank], binding->cpus,
                                                 bindings->set_bytes);
        }
        if (binder->placement->describe) {
            SCOPED char *place = topology_describe(&binder->topology, binder->cpus[rank]);
            binding->description = format_string("bound to %s", place);
        }
    }
}

static status compute(struct binder *binder, struct bindings *bindings, char *const *slots)
{
    binder->cpus = allocate_zeroed((size_t)binder->rank_count, sizeof *binder->cpus);
    for (int rank = 0; rank < binder->rank_count; rank++)
        binder->cpus[rank] = hwloc_bitmap_alloc();
    status result = topology_load(&binder->topology, binder->placement);
    if (!result)
        result = choose_cpus(binder, slots);
    if (!result)
        publish(binder, bindings);
    for (int rank = 0; rank < binder->rank_count; rank++)
        hwloc_bitmap_free(binder->cpus[rank]);
    free(binder->cpus);
    topology_free(&binder->topology);
    return result;
}

// Whether every rank keeps all the allowed CPUs, whatever the topology.
static bool is_unbound(const struct placement *placement, int rank_count)
{
    bool alone = rank_count == 1 && placement->map_by <= LEVEL_NODE;
    return !*placement->cpu_list && !*placement->rank_cpus && !placement->describe &&
           (placement->bind_to == LEVEL_NONE ||
            (binds_by_default(placement) && (alone || rank_count > allowed_cpu_count())));
}

status bindings_compute(struct bindings *bindings, const struct placement *placement, int rank_count,
                        char *const *rankfile_cpus)
{
    *bindings = (struct bindings){.of_rank = allocate_zeroed((size_t)rank_count, sizeof(struct binding))};
    if (rank_count == 0)
        return OK;
    double quota = rank_count > 1 ? cgroup_cpu_quota() : 0;
    bindings->oversubscribed = rank_count > allowed_cpu_count() || (quota > 0 && rank_count > quota);

    char *const *slots = rankfile_cpus && rankfile_cpus[0] ? rankfile_cpus : NULL;
    if (slots || !is_unbound(placement, rank_count))
        TRY(compute(&(struct binder){.placement = placement, .rank_count = rank_count}, bindings, slots));
    for (int rank = 0; rank < rank_count && placement->describe; rank++)
        if (!bindings->of_rank[rank].description)
            bindings->of_rank[rank].description = duplicate_string("not bound");
    return OK;
}

int bindings_cpu_share(const struct bindings *bindings, int rank_count, int local_rank)
{
    const cpu_set_t *own = bindings->of_rank[local_rank].cpus;
    int sharers = 0;
    for (int rank = 0; rank < rank_count; rank++) {
        const cpu_set_t *other = bindings->of_rank[rank].cpus;
        sharers += own && other ? CPU_EQUAL_S(bindings->set_bytes, own, other) : own == other;
    }
    int cpus = own ? CPU_COUNT_S(bindings->set_bytes, own) : allowed_cpu_count();
    return (int)larger(cpus / larger(sharers, 1), 1);
}

void bindings_free(struct bindings *bindings, int rank_count)
{
    for (int rank = 0; rank < rank_count; rank++) {
        free(bindings->of_rank[rank].cpus);
        free(bindings->of_rank[rank].description);
    }
    free(bindings->of_rank);
}
