// Packets in a stream of bytes: each is a head and a payload. The head is a prefix and the packet's header.
#pragma once

#include "transport/peer.h"

// A long payload's head is padded to HEAD_BYTES_MAX. Linux tends to put a long frame at the start of a page,
// and Zen 3 copies at a fraction of its speed between page offsets that differ by 1 to 31 bytes. A program's
// long buffers mostly start 0, 16, 32, 64 or 128 bytes into a page.
enum { PREFIX_BYTES = 8, HEAD_BYTES_MAX = 96, UNPADDED_BYTES_MAX = 32 << 10 };
_Static_assert(PREFIX_BYTES + HEADER_BYTES_MAX <= HEAD_BYTES_MAX, "every head fits");

static inline size_t frame_head_bytes(size_t header_bytes, int64_t bytes)
{
    return unlikely(bytes > UNPADDED_BYTES_MAX) ? HEAD_BYTES_MAX : PREFIX_BYTES + header_bytes;
}

// For TCP: the sender's kernel holds what follows until this frame is acknowledged.
enum { FRAME_IN_BURST = 0x80 };

// Returns the head's length.
static inline size_t frame_write_head(char *to, unsigned kind_and_flags, const void *header,
                                      size_t header_bytes, int64_t bytes)
{
    uint64_t prefix = (uint64_t)bytes << 16 | header_bytes << 8 | kind_and_flags;
    memcpy(to, &prefix, PREFIX_BYTES);
    if (unlikely(bytes > UNPADDED_BYTES_MAX))
        memset(to + PREFIX_BYTES, 0, HEAD_BYTES_MAX - PREFIX_BYTES);
    if (header_bytes)
        memcpy(to + PREFIX_BYTES, header, header_bytes);
    return frame_head_bytes(header_bytes, bytes);
}

static inline void frame_write(char *to, unsigned kind_and_flags, const void *header, size_t header_bytes,
                               const void *data, size_t bytes)
{
    size_t head_bytes = frame_write_head(to, kind_and_flags, header, header_bytes, (int64_t)bytes);
    if (bytes)
        memcpy(to + head_bytes, data, bytes);
}

// Copies a part of the send descriptor's frame.
void frame_read(const struct send_descriptor *desc, int64_t offset, char *to, int64_t bytes);

static inline int64_t frame_payload_start(const struct send_descriptor *desc)
{
    return (int64_t)frame_head_bytes(desc->header_bytes, desc->payload.bytes);
}

static inline int64_t frame_bytes(const struct send_descriptor *desc)
{
    return frame_payload_start(desc) + desc->payload.bytes;
}

// Zeroed at first.
struct frame_reader {
    _Alignas(8) char head[HEAD_BYTES_MAX];
    uint8_t head_bytes; // that have arrived
    uint8_t kind;       // of the latest frame
    bool in_burst;
};

// Delivers the next bytes of the peer's stream, which may be cut anywhere. False if a frame is malformed.
bool frames_read(struct frame_reader *reader, struct peer *peer, const char *data, size_t bytes);
