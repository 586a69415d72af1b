// The matching queue gives what a plain walk through its entries, in order of arrival, would give.
#include "p2p/queue.h"

#include "base/status.h"
#include "random.h"

enum { ENTRIES = 300, STEPS = 200000, CONTEXTS = 5, TAGS = 7, ANY = -1 };

static struct queue_entry entries[ENTRIES];
static int arrivals[ENTRIES]; // 0 for an entry that is not queued

static struct queue_entry *oldest_by_walking(uint64_t context, int tag)
{
    struct queue_entry *oldest = NULL;
    for (int i = 0; i < ENTRIES; i++)
        if (arrivals[i] && entries[i].context == context && (tag == ANY || entries[i].tag == tag) &&
            (!oldest || arrivals[i] < arrivals[oldest - entries]))
            oldest = &entries[i];
    return oldest;
}

int main(void)
{
    struct queue queue;
    queue_init(&queue);
    int steps_grouped = 0;
    for (int step = 1; step <= STEPS; step++) {
        // Most entries belong to one context, and the queue fills and empties in turn.
        bool fills = step / 3000 % 2 == 0;
        uint64_t context = (uint64_t)(below(4) ? 1 : 1 + below(CONTEXTS)) << 40;
        int tag = (int)below(TAGS + 1) - 1, i = (int)below(ENTRIES);
        if (fills && tag != ANY && !arrivals[i]) {
            entries[i] = (struct queue_entry){.context = context, .tag = tag};
            arrivals[i] = step;
            queue_append(&queue, &entries[i]);
            continue;
        }
        struct queue_entry *found =
            tag == ANY ? queue_find_any_tag(&queue, context) : queue_find(&queue, context, tag);
        if (found != oldest_by_walking(context, tag))
            die("step %d finds the wrong entry", step);
        steps_grouped += queue.grouped;
        if (found && (!fills || below(8) == 0)) {
            queue_remove(&queue, found);
            arrivals[found - entries] = 0;
        }
    }
    map_clear(&queue.index);
    map_clear(&queue.firsts);
    map_clear(&queue.lasts);
    if (steps_grouped < STEPS / 10)
        die("searches for any tag hardly ever stopped walking");
    return 0;
}
