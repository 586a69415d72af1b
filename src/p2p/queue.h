// A queue of receives or of messages, searched by context and tag. It is a list while it is short, and
// gains a hash index once a search has had to walk far.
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
