#include "coll/shm/stream.h"

enum { PIECES_PER_HALF = HALF_BYTES / PIECE_BYTES };

static NOINLINE status write_pieces(struct coll_segment *segment, const struct collective *call,
                                    const struct buffer *data)
{
    int32_t first_half = (int32_t)segment->half;
    int64_t pieces = (data->bytes + PIECE_BYTES - 1) / PIECE_BYTES;
    char *half = NULL;
    for (int64_t piece = 0; piece < pieces; piece++) {
        if (piece % PIECES_PER_HALF == 0)
            TRY(segment_take_half(segment, call, smaller(piece + PIECES_PER_HALF, pieces), &half));
        int64_t offset = piece * PIECE_BYTES;
        copier_copy(&segment->copier, half + offset % HALF_BYTES, data, offset,
                    smaller(PIECE_BYTES, data->bytes - offset));
        if (piece == 0)
            segment_publish(segment, call->signature, first_half);
        else
            segment_advance(segment, piece + 1);
    }
    return OK;
}

status stream_write(struct coll_segment *segment, const struct collective *call, const struct buffer *data)
{
    int32_t offset = 0;
    if (data->bytes > PIECE_BYTES)
        return write_pieces(segment, call, data);
    if (data->bytes <= SLOT_DATA_BYTES) {
        buffer_read(data, 0, slot_of(segment, segment->rank)->data, data->bytes);
    } else {
        TRY(segment_take_queued(segment, call, data->bytes, &offset));
        copier_copy(&segment->copier, queue_of(segment, segment->rank) + offset, data, 0, data->bytes);
    }
    segment_publish(segment, call->signature, offset);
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
