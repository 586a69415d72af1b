#include "mpirun/plan/topology.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>

enum { CPUS_MAX = 8192 };

int allowed_cpu_count(void)
{
    static int count;
    cpu_set_t allowed[CPUS_MAX / CPU_SETSIZE];
    if (!count)
        count = sched_getaffinity(0, sizeof allowed, allowed) ? 1 : CPU_COUNT_S(sizeof allowed, allowed);
    return count;
}

// hwloc's plugins only find devices, and loading them would take longer than the rest of the launch.
static int start_without_plugins(hwloc_topology_t *hwloc)
{
    bool chosen_by_user = getenv("HWLOC_PLUGINS_PATH") != NULL;
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    int result = hwloc_topology_init(hwloc);
    if (!chosen_by_user)
        unsetenv("HWLOC_PLUGINS_PATH");
    return result;
}

static bool is_cache(int32_t level)
{
    return level >= LEVEL_L3 && level <= LEVEL_L1;
}

static void discover_less(hwloc_topology_t hwloc, const struct placement *placement)
{
    // The x86 component migrates to every CPU, only to learn what Linux already reports.
    hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (!is_cache(placement->map_by) && !is_cache(placement->bind_to))
        hwloc_topology_set_cache_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_NONE);
    // Each rank's place names its last-level cache.
    hwloc_topology_set_type_filter(hwloc, HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x20800
    hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                        HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
}

// Skips NUMA nodes that have no CPUs, or the same CPUs as an earlier one.
static void list_objects(hwloc_topology_t hwloc, hwloc_obj_type_t type, struct objects *objects)
{
    hwloc_bitmap_t taken = hwloc_bitmap_alloc();
    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_obj_by_type(hwloc, type, object));) {
        if (hwloc_bitmap_iszero(object->cpuset) || hwloc_bitmap_intersects(taken, object->cpuset))
            continue;
        hwloc_bitmap_or(taken, taken, object->cpuset);
        objects->cpus = room_for_one_more(objects->cpus, objects->count, sizeof *objects->cpus);
        objects->cpus[objects->count++] = object->cpuset;
    }
    hwloc_bitmap_free(taken);
}

static void list_levels(struct host_topology *topology, const struct placement *placement)
{
    // Where a host lacks the first type, the next stands in.
    static const hwloc_obj_type_t types[LEVEL_COUNT][3] = {
        [LEVEL_PACKAGE] = {HWLOC_OBJ_PACKAGE},
        [LEVEL_NUMA] = {HWLOC_OBJ_NUMANODE},
        [LEVEL_L3] = {HWLOC_OBJ_L3CACHE, HWLOC_OBJ_NUMANODE},
        [LEVEL_L2] = {HWLOC_OBJ_L2CACHE, HWLOC_OBJ_CORE, HWLOC_OBJ_PU},
        [LEVEL_L1] = {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE, HWLOC_OBJ_PU},
        [LEVEL_CORE] = {HWLOC_OBJ_CORE, HWLOC_OBJ_PU},
        [LEVEL_HWTHREAD] = {HWLOC_OBJ_PU},
    };
    _Static_assert(HWLOC_OBJ_MACHINE == 0, "the table's empty places mean the whole host");
    for (int level = 0; level < LEVEL_COUNT; level++) {
        topology->objects[level].count = 0;
        for (size_t i = 0; i < LENGTH(types[level]) && topology->objects[level].count == 0; i++)
            list_objects(topology->hwloc, types[level][i], &topology->objects[level]);
    }
    topology->cpus = topology->objects[cpu_level(placement)];
}

static void restrict_to(struct host_topology *topology, hwloc_const_cpuset_t cpus)
{
    if (!hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology->hwloc), cpus))
        (void)!hwloc_topology_restrict(topology->hwloc, cpus, 0);
}

status topology_load(struct host_topology *topology, const struct placement *placement)
{
    *topology = (struct host_topology){0};
    if (start_without_plugins(&topology->hwloc))
        return fail(MPI_ERR_OTHER, "hwloc cannot start: %s", strerror(errno));
    discover_less(topology->hwloc, placement);
    if (hwloc_topology_load(topology->hwloc))
        return fail(MPI_ERR_OTHER, "hwloc cannot read this host's topology: %s; try --bind-to none",
                    strerror(errno));

    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology->hwloc, cpus, HWLOC_CPUBIND_THREAD) == 0)
        restrict_to(topology, cpus);
    hwloc_bitmap_free(cpus);
    list_levels(topology, placement);
    return OK;
}

status topology_keep_listed(struct host_topology *topology, const struct placement *placement)
{
    if (!*placement->cpu_list)
        return OK;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    bool exist = topology_select(topology, topology->objects[LEVEL_NODE].cpus[0], placement->cpu_list, cpus);
    if (exist)
        restrict_to(topology, cpus);
    hwloc_bitmap_free(cpus);
    list_levels(topology, placement);
    return exist ? OK
                 : fail(MPI_ERR_ARG, "--cpu-set %s: this host's allowed cores are 0-%d", placement->cpu_list,
                        topology->cpus.count - 1);
}

void topology_free(struct host_topology *topology)
{
    for (int level = 0; level < LEVEL_COUNT; level++)
        free(topology->objects[level].cpus);
    if (topology->hwloc)
        hwloc_topology_destroy(topology->hwloc);
}

// "3" or "0-3".
static bool parse_range(char *range, int *low, int *high)
{
    const char *first = strsep(&range, "-");
    return text_to_int(first, 0, CPUS_MAX, low) && text_to_int(range ? range : first, *low, CPUS_MAX, high);
}

static bool select_range(const struct host_topology *topology, hwloc_const_cpuset_t within, char *range,
                         hwloc_cpuset_t selected)
{
    int low = 0, high = CPUS_MAX, number = 0;
    bool all = strcmp(range, "*") == 0;
    if (!all && !parse_range(range, &low, &high))
        return false;
    for (int i = 0; i < topology->cpus.count; i++) {
        if (!hwloc_bitmap_isincluded(topology->cpus.cpus[i], within))
            continue;
        if (number >= low && number <= high)
            hwloc_bitmap_or(selected, selected, topology->cpus.cpus[i]);
        number++;
    }
    return all || high < number;
}

bool topology_select(const struct host_topology *topology, hwloc_const_cpuset_t within, const char *list,
                     hwloc_cpuset_t selected)
{
    SCOPED_STRINGS ranges = text_split(list, ",");
    for (int i = 0; i < ranges.count; i++)
        if (!select_range(topology, within, ranges.items[i], selected))
            return false;
    return ranges.count > 0;
}

bool topology_select_by_number(const struct host_topology *topology, const char *list,
                               hwloc_cpuset_t selected)
{
    SCOPED_STRINGS ranges = text_split(list, ",");
    for (int i = 0, low = 0, high = 0; i < ranges.count; i++) {
        if (!parse_range(ranges.items[i], &low, &high))
            return false;
        hwloc_bitmap_set_range(selected, (unsigned)low, high);
    }
    return hwloc_bitmap_isincluded(selected, topology->objects[LEVEL_NODE].cpus[0]);
}

static char *name_numbers(const char *noun, hwloc_const_bitmap_t numbers)
{
    SCOPED char *list = NULL;
    hwloc_bitmap_list_asprintf(&list, numbers);
    return format_string("%s%s %s", noun, hwloc_bitmap_weight(numbers) == 1 ? "" : "s", list);
}

static char *name_objects(const char *noun, const struct objects *objects, hwloc_const_cpuset_t cpus)
{
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc();
    for (int i = 0; i < objects->count; i++)
        if (hwloc_bitmap_intersects(objects->cpus[i], cpus))
            hwloc_bitmap_set(numbers, (unsigned)i);
    char *name = name_numbers(noun, numbers);
    hwloc_bitmap_free(numbers);
    return name;
}

char *topology_describe(const struct host_topology *topology, hwloc_const_cpuset_t cpus)
{
    SCOPED char *packages = name_objects("package", &topology->objects[LEVEL_PACKAGE], cpus);
    SCOPED char *cores = name_objects("core", &topology->objects[LEVEL_CORE], cpus);
    SCOPED char *numbers = name_numbers("CPU", cpus);
    return format_string("%s, %s (%s)", packages, cores, numbers);
}

status host_shape_measure(const struct placement *placement, struct host_shape *shape)
{
    __attribute__((cleanup(topology_free))) struct host_topology topology;
    TRY(topology_load(&topology, placement));
    TRY(topology_keep_listed(&topology, placement));
    for (int level = 0; level < LEVEL_COUNT; level++)
        shape->count[level] = topology.objects[level].count;
    return OK;
}

int64_t host_cache_bytes(const struct placement *placement)
{
    __attribute__((cleanup(topology_free))) struct host_topology topology;
    struct placement keeping_caches = *placement;
    keeping_caches.map_by = LEVEL_L2;
    if (topology_load(&topology, &keeping_caches) || topology_keep_listed(&topology, placement))
        return 0;
    hwloc_obj_type_t last =
        hwloc_get_nbobjs_by_type(topology.hwloc, HWLOC_OBJ_L3CACHE) ? HWLOC_OBJ_L3CACHE : HWLOC_OBJ_L2CACHE;
    int64_t bytes = 0;
    for (hwloc_obj_t cache = NULL; (cache = hwloc_get_next_obj_by_type(topology.hwloc, last, cache));)
        bytes += (int64_t)cache->attr->cache.size;
    return bytes;
}
