// The size of the host's caches. Reading the topology would slow every start, so the daemon does it once,
// when a rank first asks.
#pragma once

#include "boot/boot.h"

// The sum of the last-level caches that the job's CPUs on this host use. It never waits: the result is
// INT64_MAX until the daemon has answered, and for good if hwloc finds no cache.
int64_t boot_cache_bytes(void);

// Whether the host's ranks would fill over three quarters of the caches if each used this much.
static inline bool outgrows_caches(int64_t bytes_per_rank)
{
    return bytes_per_rank > boot_cache_bytes() / 4 * 3 / job.local_size;
}
