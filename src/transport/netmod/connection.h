// What the relay's three files share.
#pragma once

#include "base/map.h"
#include "transport/netmod/netmod.h"
#include "transport/stream/frame.h"

enum message_kind { MESSAGE_BYTES, MESSAGE_ZERO_COPY, MESSAGE_ACK };

// Starts every message. A loan's ticket follows it, and then any bytes of the stream that come before
// the loan's.
struct message_header {
    process_id sender;
    uint32_t sequence, kind;
};

// Its key is cut to length, and has no data if the netmod sends bulk by itself.
struct zero_copy_header {
    int64_t bytes;
    struct memory_key key;
};

// A message to send, with or without a loan, or else a loan to fetch.
struct fragment {
    struct network_operation operation;
    struct list link;
    struct receive_stream incoming; // of a fetch that later packets do not wait for
    bool posted, ends_desc, owns_bulk, holds_key, awaits_receipt;
    _Alignas(8) char message[];
};

struct netmod_connection {
    struct netmod_peer endpoint;
    const void *address; // NULL once connected
    char *cause;         // of a failure that the peer has yet to be told of
    struct list busy_link;
    bool busy, advancing;

    uint32_t next_out;
    struct list pieces; // on their way out, in order
    int piece_count;

    uint32_t next_in;
    struct frame_reader reader;
    struct list fetches;
    int unreceipted;  // finished fetches
    bool blocked;     // by the last fetch
    struct map early; // by sequence
};

static inline bool relay_is_broken(const struct netmod_connection *relay)
{
    return relay->cause || relay->endpoint.peer->failure;
}

static inline bool relay_is_connected(struct netmod_connection *relay)
{
    if (unlikely(relay->address)) {
        netmod->connect(&relay->endpoint, relay->address);
        relay->address = NULL;
    }
    return !relay_is_broken(relay);
}

static inline bool piece_is_done(const struct fragment *piece)
{
    return piece->posted && piece->operation.pending == 0 && !piece->awaits_receipt;
}

static inline size_t ticket_bytes(const struct zero_copy_header *ticket)
{
    return offsetof(struct zero_copy_header, key) + memory_key_bytes(&ticket->key);
}

// ---- relay.c

INTERNAL struct transport relay_transport;

// Has the next poll advance it.
void relay_mark_busy(struct netmod_connection *relay);

// Fails the relay unless `result` is OK.
bool relay_went_well(struct netmod_connection *relay, status result);

struct fragment *piece_new(struct netmod_connection *relay, uint32_t sequence);
void piece_free(struct fragment *piece);

// Makes the buffer's own memory the operation's bulk, if the netmod can use it where it lies.
bool operation_load_in_place(struct network_operation *operation, const struct buffer *buffer,
                             int64_t offset);

// ---- relay_send.c

bool relay_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                    const void *data, size_t bytes);
struct fragment *relay_queue_piece(struct netmod_connection *relay, uint32_t sequence,
                                   enum message_kind kind);

// Returns false if the netmod has no room.
bool relay_post(struct netmod_connection *relay, struct fragment *piece);
void relay_post_pieces(struct netmod_connection *relay);

// True if any had finished.
bool relay_retire_pieces(struct netmod_connection *relay);

// ---- netmod_receive.c

// Finishes a fetch, or takes in a message that came early. False if it can do neither.
bool relay_advance_receiving(struct netmod_connection *relay);
