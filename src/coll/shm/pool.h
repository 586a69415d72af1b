// What a worker's segments have in common: a budget for the pages of their buffers, and a few spare segments
// whose communicators have been freed.
#pragma once

#include "coll/shm/segment.h"

// Counts a new segment. False if the worker has too many, in which case segment_free must still be called.
bool pool_add(struct coll_segment *segment);

void segment_free(struct coll_segment *segment);

// Keeps the segment of a communicator that is destroyed, and frees the oldest spare one.
void pool_keep(struct coll_segment *segment);

// A spare segment with these `members`, or NULL. Ranks that have the same spares pick the same one.
struct coll_segment *pool_find(struct worker *worker, uint64_t members);

// Removes a segment from the spares.
void pool_take_back(struct coll_segment *segment);
