// This host's hardware, cut down to the CPUs that the job may use.
#pragma once

#include "mpirun/plan/plan.h"

#include <hwloc.h>

// The objects of one level, which do not overlap, in hwloc's order.
struct objects {
    hwloc_const_cpuset_t *cpus;
    int count;
};

struct host_topology {
    hwloc_topology_t hwloc;
    struct objects objects[LEVEL_COUNT]; // the whole host for the levels that are not hardware
    struct objects cpus;                 // what a rank counts as one CPU: cores, or hardware threads
};

static inline enum level cpu_level(const struct placement *placement)
{
    return placement->hwthreads_are_cpus ? LEVEL_HWTHREAD : LEVEL_CORE;
}

// Call topology_free even if this fails.
status topology_load(struct host_topology *topology, const struct placement *placement);
void topology_free(struct host_topology *topology);

// Restricts the topology to the cores of --cpu-set. They are renumbered, and their order may change.
status topology_keep_listed(struct host_topology *topology, const struct placement *placement);

// Adds the CPUs of a list such as "0-3,8" or "*", whose numbers count the CPUs that lie inside `within`.
bool topology_select(const struct host_topology *topology, hwloc_const_cpuset_t within, const char *list,
                     hwloc_cpuset_t selected);

// As topology_select, but with the operating system's CPU numbers. False unless all are allowed.
bool topology_select_by_number(const struct host_topology *topology, const char *list,
                               hwloc_cpuset_t selected);

// Such as "package 0, cores 0-3 (CPUs 0-3,32-35)".
char *topology_describe(const struct host_topology *topology, hwloc_const_cpuset_t cpus);

// The sum of the last-level caches of the CPUs that the job may use; 0 if unknown.
int64_t host_cache_bytes(const struct placement *placement);

// These two need no topology, which takes a millisecond or more to load.
int allowed_cpu_count(void);
double cgroup_cpu_quota(void); // in CPUs; 0 if there is none
