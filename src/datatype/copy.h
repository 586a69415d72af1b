// The innermost loops of packing and unpacking, each specialised by the size of its blocks.
// Noncontiguous addresses are integers, since they count from MPI_BOTTOM as well as from real buffers.
#pragma once

#include "base/buffer.h"

// How many there are of something, and how far apart in memory and among the packed bytes.
struct axis {
    int64_t count, stride, packed_stride;
};
static const struct axis ONE_ROW = {.count = 1};

void copy_strided(enum direction direction, char *packed, uintptr_t first, const struct axis *rows,
                  const struct axis *row, int64_t block_bytes);

// Block i is at `first + displacements[i]`.
void copy_indexed(enum direction direction, char *packed, uintptr_t first, const int64_t *displacements,
                  int64_t count, int64_t block_bytes);

// Block i has `starts[i + 1] - starts[i]` bytes.
void copy_uneven(enum direction direction, char *packed, uintptr_t first, const int64_t *displacements,
                 int64_t count, const int64_t *starts);
