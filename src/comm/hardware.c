#include "comm/hardware.h"

#include "base/kernel_file.h"
#include "base/library.h"

#include <errno.h>
#include <hwloc.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "hwloc://"

static const struct {
    const char *name;
    hwloc_obj_type_t type;
} levels[HARDWARE_LEVELS] = {
    [LEVEL_MACHINE] = {PREFIX "Machine", HWLOC_OBJ_MACHINE},
    [LEVEL_PACKAGE] = {PREFIX "Package", HWLOC_OBJ_PACKAGE},
    [LEVEL_DIE] = {PREFIX "Die", HWLOC_OBJ_DIE},
    [LEVEL_NUMA_NODE] = {PREFIX "NUMANode", HWLOC_OBJ_NUMANODE},
    [LEVEL_L3_CACHE] = {PREFIX "L3Cache", HWLOC_OBJ_L3CACHE},
    [LEVEL_L2_CACHE] = {PREFIX "L2Cache", HWLOC_OBJ_L2CACHE},
    [LEVEL_L1_CACHE] = {PREFIX "L1Cache", HWLOC_OBJ_L1CACHE},
    [LEVEL_CORE] = {PREFIX "Core", HWLOC_OBJ_CORE},
    [LEVEL_THREAD] = {PREFIX "PU", HWLOC_OBJ_PU},
};

// Every 2.x release has these.
#define HWLOC_FUNCTIONS(F)                                                                                   \
    F(hwloc_topology_init)                                                                                   \
    F(hwloc_topology_load)                                                                                   \
    F(hwloc_topology_get_topology_cpuset)                                                                    \
    F(hwloc_get_type_depth)                                                                                  \
    F(hwloc_get_obj_by_depth)                                                                                \
    F(hwloc_get_cpubind)                                                                                     \
    F(hwloc_bitmap_alloc_full)                                                                               \
    F(hwloc_bitmap_free)                                                                                     \
    F(hwloc_bitmap_fill)                                                                                     \
    F(hwloc_bitmap_and)                                                                                      \
    F(hwloc_bitmap_isincluded)
LIBRARY_FUNCTIONS(hwloc, HWLOC_FUNCTIONS);

static hwloc_topology_t topology;

const char *hardware_level_name(enum hardware_level level)
{
    return levels[level].name;
}

enum hardware_level hardware_level_named(const char *name)
{
    enum hardware_level level = LEVEL_MACHINE;
    while (level < HARDWARE_LEVELS && strcasecmp(name, levels[level].name) != 0 &&
           strcasecmp(name, levels[level].name + strlen(PREFIX)) != 0)
        level++;
    return level;
}

static status load_topology(void)
{
    status error = LIBRARY_LOAD(hwloc, "libhwloc.so.15");
    if (error)
        return fail(MPI_ERR_OTHER, "cannot load hwloc: %s", status_message(error));
    hwloc_topology_t loaded = NULL;
    if (hwloc.hwloc_topology_init(&loaded) != 0 || hwloc.hwloc_topology_load(loaded) != 0)
        return fail(MPI_ERR_OTHER, "hwloc cannot read this host's topology: %s", strerror(errno));
    topology = loaded;
    return OK;
}

static int place_at(enum hardware_level level, hwloc_const_cpuset_t cpus)
{
    int depth = hwloc.hwloc_get_type_depth(topology, levels[level].type);
    struct hwloc_obj *part = hwloc.hwloc_get_obj_by_depth(topology, depth, 0);
    if (!part)
        return PLACE_ABSENT;
    while (part && !hwloc.hwloc_bitmap_isincluded(cpus, part->cpuset))
        part = part->next_cousin;
    return part ? (int)part->logical_index : PLACE_SEVERAL;
}

status hardware_locate(int places[HARDWARE_LEVELS])
{
    if (!topology)
        TRY(load_topology());
    hwloc_cpuset_t cpus = hwloc.hwloc_bitmap_alloc_full();
    if (hwloc.hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) != 0)
        hwloc.hwloc_bitmap_fill(cpus);
    hwloc.hwloc_bitmap_and(cpus, cpus, hwloc.hwloc_topology_get_topology_cpuset(topology));
    for (enum hardware_level level = LEVEL_MACHINE; level < HARDWARE_LEVELS; level++)
        places[level] = place_at(level, cpus);
    hwloc.hwloc_bitmap_free(cpus);
    return OK;
}

uint64_t comm_host_id(const struct comm *comm)
{
    if (!comm_spans_jobs(comm))
        return (uint64_t)job.host;
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    uint64_t id = hash_mix(pid_namespace.st_ino, geteuid());
    id = hash_text(id, kernel_file_read("/proc/sys/kernel/random/boot_id").text);
    return hash_text(id, kernel_file_read("/proc/sys/kernel/hostname").text);
}
