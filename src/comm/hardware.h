// Where in its host this process is bound. hwloc is loaded by the first call that needs it.
#pragma once

#include "comm/comm.h"

// From the largest to the smallest, on most machines.
enum hardware_level {
    LEVEL_MACHINE,
    LEVEL_PACKAGE,
    LEVEL_DIE,
    LEVEL_NUMA_NODE,
    LEVEL_L3_CACHE,
    LEVEL_L2_CACHE,
    LEVEL_L1_CACHE,
    LEVEL_CORE,
    LEVEL_THREAD,
    HARDWARE_LEVELS
};

// As info objects name it: "hwloc://Core".
const char *hardware_level_name(enum hardware_level level);

// Takes that name, with or without its prefix and in any case. HARDWARE_LEVELS for any other.
enum hardware_level hardware_level_named(const char *name);

enum { PLACE_SEVERAL = -1, PLACE_ABSENT = -2 };

// For each level, the index of the one part that holds all of the process's CPUs, PLACE_SEVERAL if none
// does, or PLACE_ABSENT if the machine has no such parts.
status hardware_locate(int places[HARDWARE_LEVELS]);

// Equal for the members of `comm` that can share memory: those on one host, and if they are of different
// jobs, those that can also open each other's files in /proc.
uint64_t comm_host_id(const struct comm *comm);
