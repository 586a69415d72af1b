// The reliable stream: the bytes from one process to another, which outlive the path that carries them.
//
// A peer's packets form one stream of frames, in which every byte has a position. TCP, UCX or libfabric
// carries it. The sender can produce again any byte that the receiver is not known to have:
//
//                acknowledged          outbox_start           sent
//                     v                     v                  v
//   ... forgotten ... | retained in records | still in the outbox's send descriptors ...
//
// When a path breaks, the two processes make a new TCP connection and tell each other what they have
// received. Each rewinds to that position, so no byte is lost, doubled or reordered.
//
// A record is also the buffer from which a short packet is sent, so retaining it costs no copy.
#pragma once

#include "transport/stream/frame.h"

enum { RECORD_HEADROOM = 16, RECORD_DATA_BYTES_MAX = 36 << 10, LONG_RECORD_DATA_BYTES_MAX = 65 << 10 };

struct stream_record {
    uint64_t position;
    uint32_t bytes;                     // of the stream
    uint32_t size : 31, is_pointer : 1; // `size` leads to the next record
    union {
        char headroom[RECORD_HEADROOM]; // for a netmod's message header
        const char *pointer;            // to a zero-copy payload, in place of `data`
    };
    char data[];
};

// Records, one after the other.
struct stream_block {
    struct list link, among_all;
    uint64_t end;       // the block is needed until the stream is released up to here
    void *registration; // a netmod's, or NULL
    void (*deregister)(void *registration);
    size_t capacity;
    enum block_size { BLOCK_SMALL, BLOCK_USUAL, BLOCK_LONG, BLOCK_SIZES } size;
    _Alignas(8) char records[];
};

struct reliable_stream {
    struct peer *peer;

    uint64_t acknowledged, outbox_start, sent;
    struct list blocks;
    char *free, *limit; // the unused part of the last block
    int64_t block_bytes;

    uint64_t received;
    struct frame_reader reader;
};

void stream_init(struct reliable_stream *stream, struct peer *peer);

// ---- Sending

static inline size_t record_size(size_t data_bytes)
{
    return sizeof(struct stream_record) + ((data_bytes + 7) & ~(size_t)7);
}

static inline bool stream_has_room(const struct reliable_stream *stream, size_t data_bytes)
{
    return (uintptr_t)stream->limit - (uintptr_t)stream->free >= record_size(data_bytes);
}

// Adds a block with room for that much data, which is LONG_RECORD_DATA_BYTES_MAX at most.
void stream_grow(struct reliable_stream *stream, size_t data_bytes);

static inline struct stream_block *stream_last_block(const struct reliable_stream *stream)
{
    return container_of(stream->blocks.previous, struct stream_block, link);
}

// Where the next record goes. The stream has room for it.
static inline struct stream_record *stream_next_record(const struct reliable_stream *stream)
{
    return (struct stream_record *)(void *)stream->free;
}

// Commits the next record, which has `data_bytes`. The first `retained` of those are the stream's next bytes.
// `sent` moves on by `advance`.
static inline void stream_commit(struct reliable_stream *stream, size_t data_bytes, size_t retained,
                                 uint64_t advance)
{
    struct stream_record *record = stream_next_record(stream);
    record->position = stream->sent;
    record->bytes = (uint32_t)retained;
    record->size = (uint32_t)record_size(data_bytes);
    record->is_pointer = false;
    stream->free += record_size(data_bytes);
    stream_last_block(stream)->end = stream->sent += advance;
}

// Commits a record that holds a whole packet, which was sent directly while the outbox was empty.
static inline void stream_commit_packet(struct reliable_stream *stream, size_t bytes)
{
    stream_commit(stream, bytes, bytes, bytes);
    stream->outbox_start = stream->sent;
    peer_count_packet(stream->peer);
}

// Retains those of these bytes that are not acknowledged: by a copy, or by a pointer to them.
void stream_retain(struct reliable_stream *stream, uint64_t position, const char *data, int64_t bytes,
                   bool by_pointer);

// Completes the outbox's first send descriptor, all of which is retained or acknowledged.
static inline void stream_finish_desc(struct reliable_stream *stream)
{
    stream->outbox_start += (uint64_t)frame_bytes(peer_first_desc(stream->peer));
    peer_desc_sent(stream->peer);
}

// Frees the blocks that hold nothing from `position` on.
void stream_release(struct reliable_stream *stream, uint64_t position);

// ---- Recovering

// Makes `position`, which is how much the receiver has, the next byte to send. False if it is not between
// `acknowledged` and `sent`.
bool stream_rewind(struct reliable_stream *stream, uint64_t position);

// Copies retained bytes, starting at `sent`.
void stream_read_retained(const struct reliable_stream *stream, char *to, int64_t bytes);

// ---- Receiving

// False if a frame is malformed.
static inline bool stream_deliver(struct reliable_stream *stream, const char *data, size_t bytes)
{
    stream->received += bytes;
    return frames_read(&stream->reader, stream->peer, data, bytes);
}

// For bytes that the transport has written straight into the peer's receive stream.
static inline void stream_deliver_in_place(struct reliable_stream *stream, int64_t bytes)
{
    stream->received += (uint64_t)bytes;
    peer_incoming_filled(stream->peer, bytes);
}

// ---- All streams

int64_t streams_block_bytes(void);

// Ends the registrations of all blocks.
void streams_deregister_all(void);
