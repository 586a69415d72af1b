// A stream is one rank's data on its way to others, who read each piece as soon as it is written. Its steps
// count pieces. A stream of one piece lies in its writer's slot or queue, and a longer one in its halves.
#pragma once

#include "coll/shm/segment.h"

enum { PIECE_BYTES = QUEUED_BYTES_MAX };

// Publishes the call as well.
status stream_write(struct coll_segment *segment, const struct collective *call, const struct buffer *data);

// Gives the stream of `rank`, which has published the call, from `offset` to the end of that piece.
static inline status stream_read(struct coll_segment *segment, const struct collective *call, int rank,
                                 int64_t total, int64_t offset, const char **data)
{
    const struct slot *slot = slot_of(segment, rank);
    if (total <= PIECE_BYTES) {
        *data = (total <= SLOT_DATA_BYTES ? slot->data : queue_of(segment, rank) + slot->place) + offset;
        return OK;
    }
    *data = half_of(segment, rank, offset / HALF_BYTES) + offset % HALF_BYTES;
    return offset < PIECE_BYTES
               ? OK
               : segment_await_rank(segment, call, rank, progress_at(segment, offset / PIECE_BYTES + 1));
}

// Copies into the segment for ranks that will wait for all of it.
void share_bytes(struct coll_segment *segment, char *to, const struct buffer *from, int64_t offset,
                 int64_t bytes);
