// The shared memory that is attached to a dynamic window, listed where neighbours can read it.
// A region that is private, or finds the list full, is reached by packets.
#pragma once

#include "rma/span.h"

void listing_add(struct window *window, const void *base, int64_t bytes);
void listing_remove(struct window *window, const void *base);

// If one listed region of a neighbour holds the span, gives what turns its addresses into this rank's.
bool listing_find(struct member *target, struct span span, uintptr_t *shift);

void listing_unmap(struct member *target);
