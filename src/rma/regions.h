// The memory attached to a dynamic window. A zeroed set is empty.
#pragma once

#include "base/status.h"

struct regions {
    void *tree;
    int64_t empty_ones; // regions of size 0, counted only so that they can be detached
};

status regions_attach(struct regions *regions, const void *base, int64_t bytes);
status regions_detach(struct regions *regions, const void *base);

// Whether every one of these bytes is attached.
bool regions_cover(const struct regions *regions, uint64_t address, uint64_t bytes);

void regions_clear(struct regions *regions);
