// The innermost loops of packing and unpacking, each specialised by the size of its blocks.
// Noncontiguous addresses are integers, since they count from MPI_BOTTOM as well as from real buffers.
#pragma once

#include "base/buffer.h"

void copy_strided(uintptr_t to, int64_t to_stride, uintptr_t from, int64_t from_stride, int64_t count,
                  int64_t block_bytes);

// Block i is at `first + displacements[i]`.
void copy_indexed(enum direction direction, char *packed, uintptr_t first, const int64_t *displacements,
                  int64_t count, int64_t block_bytes);

// Block i has `starts[i + 1] - starts[i]` bytes.
void copy_uneven(enum direction direction, char *packed, uintptr_t first, const int64_t *displacements,
                 int64_t count, const int64_t *starts);
