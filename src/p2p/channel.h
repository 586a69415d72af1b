// What p2p's files share: the headers of the packets, and the state kept for each worker and each peer.
//
//   matcher (one for each worker)
//     +-- receives posted for any source
//     +-- channel (one for each peer)
//           +-- receives posted for this peer      +-- sends held by flow control
//           +-- its unexpected messages            +-- sends that await a CTS or FIN
#pragma once

#include "p2p/p2p.h"

// ---- Packets

// The header of PACKET_EAGER. Only collectives send the signature.
struct envelope {
    uint64_t context;
    int32_t source, tag;
    struct signature signature;
};

static inline bool context_is_collective(uint64_t context)
{
    return context % CONTEXT_USES == CONTEXT_COLLECTIVE;
}

static inline size_t envelope_bytes(uint64_t context)
{
    return context_is_collective(context) ? sizeof(struct envelope) : offsetof(struct envelope, signature);
}

static inline uint64_t address_context(struct address address)
{
    return address.comm->context + address.use;
}

// The header of PACKET_RTS, which announces a message whose data the sender keeps until a CTS or FIN comes.
// RTS packets carry no number: both ends of a channel count them.
struct rts {
    struct envelope envelope;
    uint64_t address; // of the data, unless the receiver cannot read it there: see rendezvous.c
    uint64_t bytes : 60, brings_data : 1, attended : 1, is_quick : 1, among_many : 1;
};

// Up to this size, data travels with its RTS: a second copy costs less than a round trip or a system call.
enum { RTS_PAYLOAD_MAX = 8 << 10 };

// The header of PACKET_CONTROL.
struct control {
    enum { ASK_FOR_CREDIT, GRANT_CREDIT, RECALL_CREDIT, RETURN_CREDIT, CANCEL_RTS } kind;
    int32_t credit; // the amount granted, or what the sender lacks for its next message
    uint64_t rts_number;
};

// ---- State

enum stage {
    STAGE_UNDER_WAY,
    STAGE_HELD,
    STAGE_AWAITS_CTS,
    STAGE_HALF_WRITTEN,
    STAGE_ZERO_COPY,
    STAGE_POSTED
};

// A message that came before its receive. `rest` holds a `struct kept_rts`, or else an eager message's
// signature, if it has one, and payload.
struct unexpected {
    struct queue_entry entry;
    int32_t bytes; // of the payload, which an RTS too may have
    bool is_rts;
    _Alignas(8) char rest[];
};

struct kept_rts {
    struct signature signature;
    struct rts rts;
    uint64_t number;
    char data[]; // the message, if it came with the RTS
};

struct channel {
    struct peer *peer;
    struct matcher *matcher;
    struct queue posted, unexpected;
    struct list in_all, in_those_with_unexpected;

    // Sending
    struct list held;      // sends that wait for credit
    struct map rendezvous; // sends that wait for a CTS or FIN, by the number of their RTS
    struct map exports;    // RDMA registrations of their buffers, by the same number: see pull.h
    uint64_t rts_sent;
    uint64_t last_bringing; // one more than the number of the last RTS with `brings_data`
    int bringing_pause;     // long sends to go before an RTS may have `brings_data` again
    int64_t next_window;    // credit that becomes usable when the sender asks for more
    int64_t parked_credit;  // hidden from `peer->credit`, so that no short send overtakes a held one
    bool asked_for_credit;

    // Receiving
    struct list awaiting_data; // receives that have sent a CTS, in that order
    struct map keys;           // RDMA keys of unmatched RTS packets, by their number
    uint64_t rts_received;
    struct rts passing; // an unexpected RTS with `brings_data`, while its data is being dropped
    int64_t unexpected_cost;
    int64_t base_window;          // the same in both directions: see credit_pool.h
    int64_t lacking;              // from the sender's last ASK_FOR_CREDIT
    int64_t last_grant, promised; // `promised` is the sender's share of the credit pool
    struct list in_holders;       // while `promised` is not 0
    bool is_recalled;
    struct list in_those_refused;     // while its request for credit is put off; otherwise an empty list
    struct unexpected *arriving;      // the unexpected message whose payload is still arriving
    struct transfer *matched_receive; // the receive that has matched `arriving`
};

enum { SPARE_BLOCKS = 8 };

struct matcher {
    struct queue posted_for_any_source;
    uint64_t receives_posted;
    int64_t posted_for_any_tag;
    int64_t held_sends, rendezvous_sends;
    struct worker *worker;
    struct list channels, channels_with_unexpected;

    struct list undecided; // receives that have matched an RTS, and have yet to send a CTS or FIN
    struct task deciding;

    struct unexpected *spare_blocks[SPARE_BLOCKS];
    unsigned blocks_freed;

    struct flow_control {
        int64_t cost, limit; // of all unexpected messages
        struct list refused; // channels whose request for credit is put off
        struct list probes;  // of `struct blocked_probe`
        int expecting_everyone;
        int64_t promised;
        struct list holders; // channels with credit from the pool, the longest idle first
        int holder_count;
        // While a channel is refused:
        struct source review;
        bool is_reviewing;
        uint64_t waits_seen, consumed_seen;
        unsigned standstills_seen[2];
        int64_t consumed_at, trickled_at;
    } flow;
};

static inline struct matcher *comm_matcher(const struct comm *comm)
{
    return comm_worker(comm)->matcher;
}

struct channel *channel_new(struct peer *peer);

static inline struct channel *channel_of(struct peer *peer)
{
    return likely(peer->channel) ? peer->channel : channel_new(peer);
}

static inline struct transfer *transfer_at(const struct list *link)
{
    return container_of(link, struct transfer, entry.link);
}

// ---- send.c

static inline struct envelope envelope_for(struct address to, const struct signature *signature)
{
    struct envelope envelope = {address_context(to), to.comm->rank, to.tag, {{0}}};
    if (signature && to.use == CONTEXT_COLLECTIVE)
        envelope.signature = *signature;
    return envelope;
}

// Starts held sends, as far as the credit goes.
void send_held(struct channel *channel);
void send_fail_held(struct channel *channel);

// Whether this rank has a receive under way or posted for that peer.
bool channel_is_receiving(const struct channel *channel);

// Sends the first `bytes` of the buffer, and completes the send when they have left.
void send_payload(struct transfer *send, int64_t bytes);

// ---- receive.c

packet_handler on_eager, on_rts;
void receive_fail_posted(struct channel *channel);

// A `done` for peer_receive_into.
void receive_complete(void *receive, status result);

// Gives a message that is in no queue to a receive, and frees it.
void receive_unexpected(struct transfer *receive, struct channel *channel, struct unexpected *message);

// ---- unexpected.c

void unexpected_keep_eager(struct channel *channel, const struct packet *packet);
void unexpected_keep_rts(struct channel *channel, const struct rts *rts, uint64_t number, const void *data);

// The oldest message that `from` matches, and its channel. It stays queued until unexpected_take.
struct unexpected *unexpected_find(struct address from, struct channel **channel);
void unexpected_take(struct channel *channel, struct unexpected *message);
void unexpected_free(struct channel *channel, struct unexpected *message);

// False if a receive has matched it.
bool unexpected_cancel_rts(struct channel *channel, uint64_t number);

static inline const struct kept_rts *unexpected_rts(const struct unexpected *message)
{
    return (const void *)message->rest;
}

static inline int64_t unexpected_bytes(const struct unexpected *message)
{
    return message->is_rts ? (int64_t)unexpected_rts(message)->rts.bytes : message->bytes;
}

static inline char *unexpected_payload(struct unexpected *message)
{
    return message->rest + (context_is_collective(message->entry.context) ? sizeof(struct signature) : 0);
}

// ---- rendezvous.c

void rendezvous_start(struct transfer *send);
// `data` is the whole message, if that came with the RTS, and otherwise NULL.
void rendezvous_accept(struct transfer *receive, const struct rts *rts, uint64_t number, const void *data);
// The packet's payload is the message.
void rendezvous_take_data(struct transfer *receive, uint64_t number, const struct packet *packet);
void rendezvous_decide(struct task *task);
void rendezvous_cancel(struct channel *channel, uint64_t number);
void rendezvous_fail(struct channel *channel);
packet_handler on_cts, on_fin, on_data;
packet_handler on_control;
void p2p_on_peer_failed(struct peer *peer);

// ---- flow_control.c

enum { CREDIT_WINDOW = 1 << 20 };

// Roughly the memory that a message takes while it is unexpected.
static inline int64_t cost_of_message(int64_t eager_bytes)
{
    return eager_bytes + 64;
}

static inline void channel_tell(struct channel *channel, struct control control)
{
    peer_send_copy(channel->peer, PACKET_CONTROL, &control, sizeof control, NULL, 0);
}

void flow_control_init(struct flow_control *flow);

// True if the sender has the credit for a message now. Otherwise the caller holds the send for send_held.
bool credit_covers(struct channel *channel, int64_t cost);
void credit_on_granted(struct channel *channel, int64_t credit);
void credit_on_recalled(struct channel *channel);

void credit_on_asked(struct channel *channel, int64_t lacking);
void credit_on_returned(struct channel *channel);

// Call when a message is taken from the unexpected queue of a refused channel: there may be room now.
void credit_reconsider(struct channel *channel);

// A probe that a thread is blocked in, listed in `flow.probes` so that flow control lets its sender through.
struct blocked_probe {
    struct list link;
    struct address from;
};
