#include "mpirun/protocol/page_cache.h"

#include "base/map.h"
#include "base/memory.h"

struct cached_page {
    struct tree_packet page;
    bool is_here;
    int64_t *askers;
    int asker_count;
};

static struct map pages; // by host
static int32_t current_round;

static struct cached_page *place_of(int host)
{
    struct cached_page *cached = map_get(&pages, (uint64_t)host);
    if (!cached) {
        cached = allocate_zeroed(1, sizeof *cached);
        map_put(&pages, (uint64_t)host, cached);
    }
    return cached;
}

void page_cache_put(const struct tree_packet *page, page_handler *answer)
{
    struct cached_page *cached = place_of(page->value);
    free((void *)cached->page.data);
    cached->page = *page;
    cached->page.data = duplicate(page->data, page->bytes);
    cached->is_here = true;
    current_round = page->rank;
    for (int i = 0; i < cached->asker_count; i++)
        answer(cached->askers[i], &cached->page);
    free(cached->askers);
    cached->askers = NULL;
    cached->asker_count = 0;
}

bool page_cache_ask(int host, int64_t asker, page_handler *answer)
{
    struct cached_page *cached = place_of(host);
    if (cached->is_here && cached->page.rank == current_round) {
        answer(asker, &cached->page);
        return false;
    }
    cached->askers = room_for_one_more(cached->askers, cached->asker_count, sizeof asker);
    cached->askers[cached->asker_count++] = asker;
    return cached->asker_count == 1;
}

void page_cache_ask_again(void (*ask)(int host))
{
    for (size_t i = 0; i < pages.capacity; i++) {
        const struct cached_page *cached = pages.slots[i].value;
        if (cached && cached->asker_count)
            ask((int)pages.slots[i].key);
    }
}
