// Bounds the number of a transport's open connections, by closing idle ones in the order of the clock
// algorithm. Busy ones stay open, whatever their number.
#pragma once

#include "base/list.h"

#include <stdbool.h>
#include <stdint.h>

struct cache_entry {
    struct list link;
    uint64_t activity_seen;
};

struct connection_cache {
    struct list entries; // the hand is at the first
    int count, limit;
    int64_t next_trim;
    uint64_t (*activity)(const struct cache_entry *entry); // it changes whenever the connection is used
    void (*close_if_idle)(struct cache_entry *entry);      // which then calls cache_remove
};

void cache_add(struct connection_cache *cache, struct cache_entry *entry);
void cache_remove(struct connection_cache *cache, struct cache_entry *entry);
void cache_shrink(struct connection_cache *cache);

// Every poll calls this.
static inline void cache_trim(struct connection_cache *cache)
{
    if (unlikely(cache->count > cache->limit))
        cache_shrink(cache);
}
