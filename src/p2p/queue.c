#include "p2p/queue.h"

enum { LONGEST_WALK = 16, INDEX_SLOTS_KEPT = 1 << 17 };

// Contexts are hashes already, but for their lowest bits.
static uint64_t key_of(uint64_t context, int tag)
{
    return (context << 32 | context >> 32) + (uint32_t)tag;
}

// Moves an entry to just behind the others of its context.
static void join_group(struct queue *queue, struct queue_entry *entry)
{
    struct queue_entry *last = map_put(&queue->lasts, entry->context, entry);
    if (!last) {
        map_put(&queue->firsts, entry->context, entry);
        return;
    }
    list_remove(&entry->link);
    list_append(last->link.next, &entry->link);
}

// The entry has left the list, but still points to its neighbours.
static void leave_group(struct queue *queue, const struct queue_entry *entry)
{
    bool is_first = map_get(&queue->firsts, entry->context) == entry,
         is_last = map_get(&queue->lasts, entry->context) == entry;
    if (is_first && is_last) {
        map_remove(&queue->firsts, entry->context);
        map_remove(&queue->lasts, entry->context);
    } else if (is_first) {
        map_put(&queue->firsts, entry->context, queue_entry_at(entry->link.next));
    } else if (is_last) {
        map_put(&queue->lasts, entry->context, queue_entry_at(entry->link.previous));
    }
}

void queue_index_entry(struct queue *queue, struct queue_entry *entry)
{
    if (unlikely(queue->grouped))
        join_group(queue, entry);
    struct queue_entry *newest = map_put(&queue->index, key_of(entry->context, entry->tag), entry);
    entry->next_alike = newest ? newest->next_alike : entry;
    if (newest)
        newest->next_alike = entry;
}

void queue_unindex_entry(struct queue *queue, struct queue_entry *entry)
{
    if (unlikely(queue->grouped))
        leave_group(queue, entry);
    uint64_t key = key_of(entry->context, entry->tag);
    if (entry->next_alike == entry) {
        map_remove(&queue->index, key);
    } else {
        struct queue_entry *newest = map_get(&queue->index, key), *before = newest;
        while (before->next_alike != entry)
            before = before->next_alike;
        before->next_alike = entry->next_alike;
        if (entry == newest)
            map_put(&queue->index, key, before);
    }
    if (queue_is_empty(queue)) {
        queue->indexed = queue->grouped = false;
        if (queue->index.capacity > INDEX_SLOTS_KEPT)
            map_clear(&queue->index);
    }
}

static void make_index(struct queue *queue)
{
    if (queue->indexed)
        return;
    queue->indexed = true;
    list_each(link, &queue->entries)
        queue_index_entry(queue, queue_entry_at(link));
}

static struct queue_entry *find_by_index(struct queue *queue, uint64_t context, int tag)
{
    make_index(queue);
    struct queue_entry *newest = map_get(&queue->index, key_of(context, tag));
    return newest ? newest->next_alike : NULL;
}

struct queue_entry *queue_find(struct queue *queue, uint64_t context, int tag)
{
    int walked = 0;
    list_each(link, &queue->entries) {
        struct queue_entry *entry = queue_entry_at(link);
        if (entry->context == context && entry->tag == tag)
            return entry;
        if (queue->indexed || ++walked > LONGEST_WALK)
            return find_by_index(queue, context, tag);
    }
    return NULL;
}

static struct queue_entry *find_by_group(struct queue *queue, uint64_t context)
{
    if (!queue->grouped) {
        make_index(queue);
        queue->grouped = true;
        list_each_safely(link, &queue->entries)
            join_group(queue, queue_entry_at(link));
    }
    return map_get(&queue->firsts, context);
}

struct queue_entry *queue_find_any_tag(struct queue *queue, uint64_t context)
{
    int walked = 0;
    list_each(link, &queue->entries) {
        if (queue_entry_at(link)->context == context)
            return queue_entry_at(link);
        if (queue->grouped || ++walked > LONGEST_WALK)
            return find_by_group(queue, context);
    }
    return NULL;
}
