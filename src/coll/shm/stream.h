// A stream is one rank's data on its way to others, who read each piece as soon as it is written. Its steps
// count pieces.
#pragma once

#include "coll/shm/arena.h"

enum { PIECE_BYTES = 16 << 10 };

// Posts the call as well.
void stream_write(struct arena *arena, const struct collective *call, const struct buffer *data);

// The stream of `rank`, which has posted, from `offset` to the end of that piece.
const char *stream_at(struct arena *arena, const struct collective *call, int rank, int64_t total,
                      int64_t offset);

// Copies into the arena for ranks that will wait for all of it.
void share_bytes(struct arena *arena, char *to, const struct buffer *from, int64_t offset, int64_t bytes);
