// A segment stream is one rank's data on its way to others, who read each piece of 16 KB as soon as it is
// written. The total size decides where it lies:
//
//   up to 96 bytes   the writer's slot
//   one piece        its queue, at the slot's `place`
//   longer           | pieces 0 to 7 | pieces 8 to 15 |   its two halves in turn, starting with `place`
//
// stream_write announces piece 0 by publishing the slot, and piece i by advancing to step i + 1.
#pragma once

#include "coll/shm/segment.h"

_Static_assert((int)PIECE_BYTES <= (int)QUEUED_BYTES_MAX, "a piece fits in the queue");

// Where the stream of `rank` has the byte at `offset`, out of `total`.
static inline char *stream_at(const struct coll_segment *segment, int rank, int64_t total, int64_t offset)
{
    struct slot *slot = slot_of(segment, rank);
    if (total > PIECE_BYTES)
        return half_of(segment, rank, offset / HALF_BYTES) + offset % HALF_BYTES;
    return (total <= SLOT_DATA_BYTES ? slot->data : queue_of(segment, rank) + slot->place) + offset;
}

status stream_take_buffer(struct coll_segment *segment, const struct collective *call, int64_t total,
                          int64_t offset);

// Waits for room for the piece at `offset`. For the first piece, it also sets `place` in this rank's slot.
static inline status stream_take(struct coll_segment *segment, const struct collective *call, int64_t total,
                                 int64_t offset, char **piece)
{
    if (total > SLOT_DATA_BYTES) {
        TRY(stream_take_buffer(segment, call, total, offset));
    } else {
        prefetch_for_writing(&later_slot(segment)->data[larger(total - 1, 0)]);
        slot_of(segment, segment->rank)->place = 0;
    }
    *piece = stream_at(segment, segment->rank, total, offset);
    return OK;
}

// Publishes the call as well.
status stream_write(struct coll_segment *segment, const struct collective *call, const struct buffer *data);

// Waits for the piece at `offset` of the stream of `rank`, which has published the call. `*data` is valid to
// the end of that piece.
static inline status stream_read(struct coll_segment *segment, const struct collective *call, int rank,
                                 int64_t total, int64_t offset, const char **data)
{
    *data = stream_at(segment, rank, total, offset);
    return offset < PIECE_BYTES
               ? OK
               : segment_await_rank(segment, call, rank, progress_at(segment, offset / PIECE_BYTES + 1));
}

// Copies into the segment for ranks that will wait for all of it.
void share_bytes(struct coll_segment *segment, char *to, const struct buffer *from, int64_t offset,
                 int64_t bytes);
