// Sending packets to other processes, and being told of theirs.
//
// A packet is a kind, a short header and a payload of any length. Packets from one process to another
// arrive in order, one after the other. Connections are made on first use.
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"
#include "base/status.h"
#include "boot/boot.h"
#include "engine/engine.h"

enum { HEADER_BYTES_MAX = 48, UNASKED_BYTES_MAX = 192 << 10 };

// Pinning small pages costs about what copying them does, so a shorter zero-copy payload would not earn the
// wait for the receiver's FIN.
enum { ZERO_COPY_BYTES_MIN = 1 << 20 };

// Each layer above gets its own kinds, and tells its packets apart by its header if it needs more.
enum packet_kind {
    PACKET_EAGER,
    PACKET_RTS,
    PACKET_CTS,
    PACKET_FIN,
    PACKET_DATA,
    PACKET_CONTROL,
    PACKET_COLLECTIVE,
    PACKET_PORT,
    PACKET_RMA,
    PACKET_RDMA,
    PACKET_CHECK,
    PACKET_RECOVERY,
    PACKET_KINDS
};

// A packet on its way out. The sender fills the upper part and keeps the send descriptor until `done`.
struct send_descriptor {
    uint8_t kind, header_bytes;
    bool is_stable;    // the payload stays as it is until the receiver has all of it, even after `done`
    bool is_zero_copy; // a stable payload that the kernel should send by reference
    bool is_both_ways; // the peer is probably sending too
    _Alignas(8) char header[HEADER_BYTES_MAX];
    struct buffer payload;
    // The payload may now be reused. It obeys the rules of a source's `poll`.
    void (*done)(struct send_descriptor *desc, status result);

    struct list link;
    int64_t sent; // for the transport; 0 at first
};

static inline void desc_set_header(struct send_descriptor *desc, enum packet_kind kind, const void *header,
                                   size_t header_bytes)
{
    desc->kind = (uint8_t)kind;
    desc->header_bytes = (uint8_t)header_bytes;
    desc->is_stable = desc->is_zero_copy = desc->is_both_ways = false;
    memcpy(desc->header, header, header_bytes);
}

// A packet on its way in. `header` is aligned to 8 bytes; it and `data` last only for the handler's call.
struct packet {
    const void *header;
    size_t header_bytes;
    const void *data;
    int64_t present; // how much of the payload is at `data`
    int64_t bytes;   // the whole payload
};

// Where the payload of the packet now arriving goes.
struct receive_stream {
    struct buffer buffer; // bytes beyond it are dropped
    int64_t received, expected;
    void (*done)(void *subject, status result);
    void *subject;
};

struct peer;

// A handler obeys the rules of a source's `poll`. If it wants a payload that may not be wholly present, it
// calls peer_receive_into; otherwise the rest is dropped.
typedef void packet_handler(struct peer *from, const struct packet *packet);

// Who gets what arrives at an endpoint.
struct receiver {
    packet_handler *handlers[PACKET_KINDS];
    // Told once of each peer that fails, after the transports have ended all that was under way with it.
    void (*peer_failed)(struct peer *peer);
};

// Of headers and payloads. Each transport counts its own.
enum transport_kind { TRANSPORT_SHM, TRANSPORT_TCP, TRANSPORT_UCX, TRANSPORT_OFI, TRANSPORT_KINDS };
struct byte_counts {
    uint64_t sent, received;
};

// A worker's end of the transports. It talks to the worker of the same number in other processes. Only the
// main worker's reaches the network.
struct endpoint {
    struct byte_counts bytes[TRANSPORT_KINDS];
    struct worker *worker;
    struct map peers; // from process ids to the peers that have been used
    struct shm_endpoint *shm;
    struct receiver receiver;
};
INTERNAL struct endpoint main_endpoint;

// Another process, as one endpoint sees it.
struct peer {
    const struct transport *transport;
    struct endpoint *endpoint;
    struct traffic *traffic; // its worker's
    void *link;              // the transport's own state for this peer
    process_id process;
    status failure; // once set, every send fails with it
    struct traffic_to sent;
    uint64_t packets_received;
    struct list outbox; // send descriptors that the transport has yet to finish
    struct receive_stream incoming;
    struct channel *channel; // p2p's state for this peer
    int64_t credit;          // p2p's too, and 0 without a channel: see p2p/flow_control.c
    bool more_is_awaited;    // set by a handler: the next packet may as well be delivered in the same poll
};

struct short_header {
    uint64_t words[2];
};

// Who moves a long message.
enum copying { SENDER_SENDS, RECEIVER_READS, RECEIVER_STREAMS, EACH_COPIES_HALF, UNDECIDED };

struct long_message {
    int64_t bytes;
    int64_t waited;                     // nanoseconds, since the choice was first UNDECIDED
    bool among_many;                    // one block of an alltoall that outgrows the caches
    bool attended;                      // the sender waits for it to leave
    bool quick_to_read, quick_to_write; // see is_quick_to_reach
};

struct transport {
    const char *name;
    // Sends the whole packet and calls peer_count_packet, or does neither. Called only while the outbox is
    // empty.
    bool (*send_now)(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes);
    // The outbox is no longer empty. The transport works through it, now and in later polls, and calls
    // peer_desc_sent for each send descriptor in turn.
    void (*push)(struct peer *peer);
    int64_t eager_bytes; // what is worth sending unasked, if above p2p's own limit; UNASKED_BYTES_MAX at most
    bool is_local;       // it reaches its peers without a network
    bool is_netmod;      // UCX or libfabric, where each long payload costs a round trip
    bool has_zero_copy;  // a payload with `is_zero_copy` leaves faster
    bool pushes_all;     // it keeps several send descriptors under way, so `push` is called for every one
    // Optional. If the peer's next packet comes within moments, has this kind and exactly this header, and
    // fits the room, takes it without calling a handler and returns its size. Otherwise -1.
    int64_t (*receive_now)(struct peer *peer, enum packet_kind kind, struct short_header header, void *to,
                           int64_t room);
    // Optional, with those that follow.
    enum copying (*choose_copying)(struct peer *peer, struct long_message message);
    // Told of each long buffer. True if a peer could copy it at about the speed of memcpy.
    bool (*is_quick_to_reach)(const void *base, int64_t bytes);
    // Optional: copies from or to the peer's memory at once, without its help. False if that is forbidden.
    bool (*read_remote)(struct peer *peer, void *to, uint64_t address, size_t bytes);
    bool (*stream_remote)(struct peer *peer, void *to, uint64_t address, size_t bytes); // past the caches
    bool (*write_remote)(struct peer *peer, uint64_t address, const void *from, size_t bytes);
    // Optional: duplicates one of the peer's file descriptors into this process. -1 if that is forbidden.
    int (*duplicate_file)(struct peer *peer, int file);
};

// ---- For the layers above

// Never fails: a process that cannot be reached is a peer whose sends fail. A process is its own peer too.
struct peer *endpoint_peer(struct endpoint *endpoint, process_id process);

static inline struct peer *peer_of(process_id process)
{
    return endpoint_peer(&main_endpoint, process);
}

// Writes "rank 3 on node2" into `name`, and returns it.
enum { PEER_NAME_BYTES = 128 };
const char *peer_name(const struct peer *peer, char name[PEER_NAME_BYTES]);

// Returns false, having sent nothing, if the packet cannot leave whole at once.
static inline bool peer_send_now(struct peer *peer, enum packet_kind kind, const void *header,
                                 size_t header_bytes, const void *data, size_t bytes)
{
    if (!list_is_empty(&peer->outbox))
        return false;
    return peer->transport->send_now(peer, kind, header, header_bytes, data, bytes);
}

// Never waits. `done` may run before this returns.
void peer_send(struct peer *peer, struct send_descriptor *desc);

// For short packets that nobody waits for: sends now, or keeps a copy until it can.
void peer_send_copy(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                    const void *data, size_t bytes);

// `done` runs when the whole payload has arrived, which may be before this returns, or the peer has failed.
void peer_receive_into(struct peer *peer, const struct packet *packet, const struct buffer *buffer,
                       void (*done)(void *subject, status result), void *subject);

// ---- For transports

static inline void peer_count_packet(struct peer *peer)
{
    peer->sent.packets++;
    peer->traffic->packets_sent++;
}

static inline void peer_count_arrival(struct peer *peer)
{
    peer->packets_received++;
    peer->traffic->packets_received++;
}

// It holds a copy of the data, and frees itself when it is done.
struct send_descriptor *desc_new_copy(enum packet_kind kind, const void *header, size_t header_bytes,
                                      const void *data, size_t bytes);

// A `send_now` that leaves everything to `push`.
bool transport_never_sends_now(struct peer *peer, enum packet_kind kind, const void *header,
                               size_t header_bytes, const void *data, size_t bytes);

// The start of a packet has arrived. If `present` is less than `bytes`, the rest must follow through
// peer_deliver_more or peer_incoming_filled before this peer's next packet.
static inline void peer_deliver(struct peer *peer, enum packet_kind kind, const struct packet *packet)
{
    if (likely(packet->present == packet->bytes))
        peer_count_arrival(peer);
    else
        peer->incoming = (struct receive_stream){.received = packet->present, .expected = packet->bytes};
    peer->endpoint->receiver.handlers[kind](peer, packet);
}

void peer_deliver_more(struct peer *peer, const void *data, int64_t bytes);

// The transport itself has put the next `bytes` into the receive stream's buffer.
void peer_incoming_filled(struct peer *peer, int64_t bytes);

static inline struct send_descriptor *peer_first_desc(const struct peer *peer)
{
    return list_is_empty(&peer->outbox) ? NULL
                                        : container_of(peer->outbox.next, struct send_descriptor, link);
}

// Takes the first send descriptor out of the outbox. Its `done` may send again, so `push` can be re-entered.
void peer_desc_sent(struct peer *peer);

// Ends all traffic with the peer. The message of `failure` names both ends.
void peer_fail(struct peer *peer, status failure);
