// A queue of receives or of messages, searched by context and tag. It is a list while it is short, and gains
// a hash index once a search has had to walk far. A long search for any tag also groups the list by context,
// which keeps the order within each. An empty queue is a plain list again.
//
//   entries   A1  B1  A2  A1'     contexts A and B, tags 1 and 2; oldest first
//   index     (A,1) -> A1'        the newest of each key; its `next_alike` is the oldest, A1
//   grouped  [A1  A2  A1'] [B1]   `firsts` and `lasts` point to the ends of each group
#pragma once

#include "base/list.h"
#include "base/map.h"

struct queue_entry {
    struct list link;
    struct queue_entry
        *next_alike; // with an index: the entries of one key form a circle, oldest after newest
    uint64_t context;
    int tag;    // MPI_ANY_TAG in a receive for any tag
    int source; // a message's sender, as its communicator numbers it
};

struct queue {
    struct list entries;
    bool indexed, grouped;
    struct map index;         // to the newest entry of each key
    struct map firsts, lasts; // by context, while grouped
};

static inline void queue_init(struct queue *queue)
{
    *queue = (struct queue){0};
    list_init(&queue->entries);
}

static inline bool queue_is_empty(const struct queue *queue)
{
    return list_is_empty(&queue->entries);
}

static inline struct queue_entry *queue_entry_at(const struct list *link)
{
    return container_of(link, struct queue_entry, link);
}

void queue_index_entry(struct queue *queue, struct queue_entry *entry);
void queue_unindex_entry(struct queue *queue, struct queue_entry *entry);

static inline void queue_append(struct queue *queue, struct queue_entry *entry)
{
    list_append(&queue->entries, &entry->link);
    if (unlikely(queue->indexed))
        queue_index_entry(queue, entry);
}

static inline void queue_remove(struct queue *queue, struct queue_entry *entry)
{
    list_remove(&entry->link);
    if (unlikely(queue->indexed))
        queue_unindex_entry(queue, entry);
}

// The oldest entry that has this context and exactly this tag, or NULL.
struct queue_entry *queue_find(struct queue *queue, uint64_t context, int tag);

// The oldest entry of this context, whatever its tag, or NULL.
struct queue_entry *queue_find_any_tag(struct queue *queue, uint64_t context);
