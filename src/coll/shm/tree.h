// The tree that short reductions climb within a host. The ranks under one cache come first, then the caches
// of a NUMA node, the nodes of a package, and the packages, so few edges cross a slow link. Rank 0 is the
// root.
#pragma once

#include "boot/boot.h"

// Writes the ranks whose results `rank` collects into `children`, nearest first, and returns how many. No
// step joins more than `radix` ranks. `children` has room for `size`.
int shm_tree_children(const place *places, int size, int radix, int rank, int *children);
