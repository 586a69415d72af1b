#include "comm/hardware.h"

#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <string.h>
#include <strings.h>

#define PREFIX "hwloc://"
#define LIBRARY "libhwloc.so.15"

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

static void *library;
static hwloc_topology_t topology;

// Every 2.x release has the functions used here.
#define HWLOC(function) ((__typeof__(hwloc_##function) *)dlsym(library, "hwloc_" #function))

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
    library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(MPI_ERR_OTHER, "cannot load hwloc: %s", dlerror());
    hwloc_topology_t loaded = NULL;
    if (HWLOC(topology_init)(&loaded) != 0 || HWLOC(topology_load)(loaded) != 0)
        return fail(MPI_ERR_OTHER, "hwloc cannot read this host's topology: %s", strerror(errno));
    topology = loaded;
    return OK;
}

static int place_at(enum hardware_level level, hwloc_const_cpuset_t cpus)
{
    int depth = HWLOC(get_type_depth)(topology, levels[level].type);
    struct hwloc_obj *part = HWLOC(get_obj_by_depth)(topology, depth, 0);
    if (!part)
        return PLACE_ABSENT;
    while (part && !HWLOC(bitmap_isincluded)(cpus, part->cpuset))
        part = part->next_cousin;
    return part ? (int)part->logical_index : PLACE_SEVERAL;
}

status hardware_locate(int places[HARDWARE_LEVELS])
{
    if (!topology)
        TRY(load_topology());
    hwloc_cpuset_t cpus = HWLOC(bitmap_alloc_full)();
    if (HWLOC(get_cpubind)(topology, cpus, HWLOC_CPUBIND_PROCESS) != 0)
        HWLOC(bitmap_fill)(cpus);
    HWLOC(bitmap_and)(cpus, cpus, HWLOC(topology_get_topology_cpuset)(topology));
    for (enum hardware_level level = LEVEL_MACHINE; level < HARDWARE_LEVELS; level++)
        places[level] = place_at(level, cpus);
    HWLOC(bitmap_free)(cpus);
    return OK;
}
