#include "coll/shm/stream.h"

status stream_take_buffer(struct coll_segment *segment, const struct collective *call, int64_t total,
                          int64_t offset)
{
    struct slot *slot = slot_of(segment, segment->rank);
    if (total <= PIECE_BYTES)
        return segment_take_queued(segment, call, total, &slot->place);
    if (offset % HALF_BYTES != 0)
        return OK;
    if (offset == 0)
        slot->place = (int32_t)segment->half;
    int64_t bytes = smaller(HALF_BYTES, total - offset);
    return segment_take_half(segment, call, (offset + bytes + PIECE_BYTES - 1) / PIECE_BYTES, bytes,
                             &(char *){NULL});
}

status stream_write(struct coll_segment *segment, const struct collective *call, const struct buffer *data)
{
    // A single piece is copied first and the slot written in one go, so that a polling reader cannot take the
    // slot's line away in between.
    if (data->bytes > SLOT_DATA_BYTES && data->bytes <= PIECE_BYTES) {
        int32_t place = 0;
        TRY(segment_take_queued(segment, call, data->bytes, &place));
        copier_copy(&segment->copier, queue_of(segment, segment->rank) + place, data, 0, data->bytes);
        segment_publish(segment, call->signature, place);
        return OK;
    }
    for (int64_t offset = 0; offset == 0 || offset < data->bytes; offset += PIECE_BYTES) {
        char *piece = NULL;
        TRY(stream_take(segment, call, data->bytes, offset, &piece));
        copier_copy(&segment->copier, piece, data, offset, smaller(PIECE_BYTES, data->bytes - offset));
        if (offset == 0)
            segment_publish(segment, call->signature, slot_of(segment, segment->rank)->place);
        else
            segment_advance(segment, offset / PIECE_BYTES + 1);
    }
    return OK;
}

// In pieces, so that the copier's trials are short and frequent.
void share_bytes(struct coll_segment *segment, char *to, const struct buffer *from, int64_t offset,
                 int64_t bytes)
{
    if (segment->traded)
        buffer_read(from, offset, to, bytes);
    for (int64_t done = 0; !segment->traded && done < bytes; done += PIECE_BYTES)
        copier_copy(&segment->copier, to + done, from, offset + done, smaller(PIECE_BYTES, bytes - done));
}
