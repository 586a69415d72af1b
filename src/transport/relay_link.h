// What the relay's three files share.
#pragma once

#include "base/map.h"
#include "transport/carrier.h"
#include "transport/frame.h"

enum message_kind { MESSAGE_BYTES, MESSAGE_LOAN, MESSAGE_RECEIPT };

// Starts every message. A loan's ticket follows it, and then any bytes of the stream that come before
// the loan's.
struct label {
    process_id sender;
    uint32_t sequence, kind;
};

// Its key is cut to length, and has no data if the carrier sends bulk by itself.
struct ticket {
    int64_t bytes;
    struct memory_key key;
};

// A message to send, with or without a loan, or else a loan to fetch.
struct piece {
    struct cargo cargo;
    struct list link;
    struct receive_stream incoming; // of a fetch that later packets do not wait for
    bool posted, ends_desc, owns_bulk, holds_key, awaits_receipt;
    _Alignas(8) char message[];
};

struct relay {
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

static inline bool relay_is_broken(const struct relay *relay)
{
    return relay->cause || relay->endpoint.peer->failure;
}

static inline bool relay_is_connected(struct relay *relay)
{
    if (unlikely(relay->address)) {
        carrier->connect(&relay->endpoint, relay->address);
        relay->address = NULL;
    }
    return !relay_is_broken(relay);
}

static inline bool piece_is_done(const struct piece *piece)
{
    return piece->posted && piece->cargo.pending == 0 && !piece->awaits_receipt;
}

static inline size_t ticket_bytes(const struct ticket *ticket)
{
    return offsetof(struct ticket, key) + memory_key_bytes(&ticket->key);
}

// ---- relay.c

INTERNAL struct transport relay_transport;

// Has the next poll advance it.
void relay_mark_busy(struct relay *relay);

// Fails the relay unless `result` is OK.
bool relay_went_well(struct relay *relay, status result);

struct piece *piece_new(struct relay *relay, uint32_t sequence);
void piece_free(struct piece *piece);

// Makes the buffer's own memory the cargo's bulk, if the carrier can use it where it lies.
bool cargo_load_in_place(struct cargo *cargo, const struct buffer *buffer, int64_t offset);

// ---- relay_send.c

bool relay_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                    const void *data, size_t bytes);
struct piece *relay_queue_piece(struct relay *relay, uint32_t sequence, enum message_kind kind);

// Returns false if the carrier has no room.
bool relay_post(struct relay *relay, struct piece *piece);
void relay_post_pieces(struct relay *relay);

// True if any had finished.
bool relay_retire_pieces(struct relay *relay);

// ---- relay_receive.c

// Finishes a fetch, or takes in a message that came early. False if it can do neither.
bool relay_advance_receiving(struct relay *relay);
