#include "transport/cache.h"

#include "base/clock.h"

// After a search that found too few idle connections.
static const int64_t RETRY_INTERVAL = 10 * MILLISECOND;

void cache_add(struct connection_cache *cache, struct cache_entry *entry)
{
    cache->count++;
    list_append(&cache->entries, &entry->link);
    entry->activity_seen = cache->activity(entry);
}

void cache_remove(struct connection_cache *cache, struct cache_entry *entry)
{
    cache->count--;
    list_remove(&entry->link);
}

COLD void cache_shrink(struct connection_cache *cache)
{
    if (clock_now() < cache->next_trim)
        return;
    for (int steps = 2 * cache->count; cache->count > cache->limit && steps > 0; steps--) {
        struct cache_entry *entry = container_of(cache->entries.next, struct cache_entry, link);
        list_remove(&entry->link);
        list_append(&cache->entries, &entry->link);
        uint64_t before = entry->activity_seen;
        entry->activity_seen = cache->activity(entry);
        if (entry->activity_seen == before)
            cache->close_if_idle(entry);
    }
    cache->next_trim = cache->count > cache->limit ? clock_now() + RETRY_INTERVAL : 0;
}
