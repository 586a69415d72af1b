// The size of the host's caches. Reading the topology would slow every start, so the daemon does it once,
// when a rank first asks.
#pragma once

#include <stdint.h>

// The sum of the last-level caches that the job's CPUs on this host use. It never waits: the result is
// INT64_MAX until the daemon has answered, and for good if hwloc finds no cache.
int64_t boot_cache_bytes(void);
