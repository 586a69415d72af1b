#include "coll/shm/stream.h"

enum { PIECES_PER_HALF = HALF_BYTES / PIECE_BYTES };

static int64_t pieces_in(int64_t bytes)
{
    return (bytes + PIECE_BYTES - 1) / PIECE_BYTES;
}

void stream_write(struct arena *arena, const struct collective *call, const struct buffer *data)
{
    if (data->bytes <= POST_DATA_BYTES) {
        buffer_read(data, 0, post_of(arena, arena->rank)->data, data->bytes);
        arena_post(arena, call->signature, 0);
        return;
    }
    uint32_t first_half = arena->half;
    char *half = NULL;
    for (int64_t piece = 0, pieces = pieces_in(data->bytes); piece < pieces; piece++) {
        if (piece % PIECES_PER_HALF == 0)
            half = arena_take_half(arena, call, smaller(piece + PIECES_PER_HALF, pieces));
        int64_t offset = piece * PIECE_BYTES;
        copier_copy(&arena->copier, half + offset % HALF_BYTES, data, offset,
                    smaller(PIECE_BYTES, data->bytes - offset));
        if (piece == 0)
            arena_post(arena, call->signature, first_half);
        else
            arena_advance(arena, piece + 1);
    }
}

const char *stream_at(struct arena *arena, const struct collective *call, int rank, int64_t total,
                      int64_t offset)
{
    if (total <= POST_DATA_BYTES)
        return post_of(arena, rank)->data + offset;
    if (offset >= PIECE_BYTES)
        arena_await_rank(arena, call, rank, mark_at(arena, offset / PIECE_BYTES + 1));
    return half_of(arena, rank, offset / HALF_BYTES) + offset % HALF_BYTES;
}

// In pieces, so that the copier's trials are short and frequent.
void share_bytes(struct arena *arena, char *to, const struct buffer *from, int64_t offset, int64_t bytes)
{
    if (arena->traded)
        buffer_read(from, offset, to, bytes);
    for (int64_t done = 0; !arena->traded && done < bytes; done += PIECE_BYTES)
        copier_copy(&arena->copier, to + done, from, offset + done, smaller(PIECE_BYTES, bytes - done));
}
