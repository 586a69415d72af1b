// What p2p's files share: the state kept for each peer, and the headers of the packets.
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

// The header of PACKET_OFFER, which announces a message whose data stays with the sender. Both ends number
// a channel's offers as they go.
struct offer {
    struct envelope envelope;
    uint64_t address; // of the data, or a mark if the receiver cannot read it there
    uint64_t bytes : 61, attended : 1, is_quick : 1, among_many : 1;
};

// The header of PACKET_CONTROL.
struct control {
    enum { ASK_FOR_CREDIT, GRANT_CREDIT, WITHDRAW_OFFER } kind;
    uint32_t unused;
    uint64_t offer_number;
};

// ---- State

enum stage { STAGE_UNDER_WAY, STAGE_HELD, STAGE_OFFERED, STAGE_HALF_WRITTEN, STAGE_LENT, STAGE_POSTED };

// A message that came before its receive. The payload of an eager one follows, after its signature if it
// has one; otherwise a `struct kept_offer` does.
struct early_message {
    struct queue_entry entry;
    int32_t bytes; // of an eager payload
    bool is_offer;
    _Alignas(8) char rest[];
};

struct kept_offer {
    struct signature signature;
    struct offer offer;
    uint64_t number;
};

struct channel {
    struct peer *peer;
    struct queue posted, early;
    struct list in_all, in_those_with_early;

    // Sending
    struct list held;   // sends that wait for credit
    struct map offered; // sends that wait for an answer, by their offer's number
    uint64_t offers_sent;
    bool asked_for_credit;

    // Receiving
    struct list awaiting_data; // receives that have answered an offer, in the order of their answers
    uint64_t offers_received;
    int64_t early_cost;
    struct list in_those_refused;   // while its request for credit is put off; otherwise an empty list
    struct early_message *arriving; // whose payload is not all here yet
    struct transfer *claimant;      // the receive that has matched `arriving`
};

INTERNAL struct list all_channels;
INTERNAL struct queue posted_for_any_source;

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

// Sends what was held, as far as the credit goes.
void send_held(struct channel *channel);
void send_fail_held(struct channel *channel);
bool sends_are_held(void);

// Sends the first `bytes` of the buffer, and completes the send when they have left.
void send_payload(struct transfer *send, int64_t bytes);

// ---- receive.c

packet_handler on_eager, on_offer;
void receive_fail_posted(struct channel *channel);

// A `done` for peer_receive_into.
void receive_complete(void *receive, status result);

// Gives a message that is in no queue to a receive, and frees it.
void receive_early_message(struct transfer *receive, struct channel *channel, struct early_message *message);

// ---- early.c

void early_keep_eager(struct channel *channel, const struct packet *packet);
void early_keep_offer(struct channel *channel, const struct offer *offer, uint64_t number);

// The oldest message that `from` matches, and its channel. It stays queued until early_take.
struct early_message *early_find(struct address from, struct channel **channel);
void early_take(struct channel *channel, struct early_message *message);
void early_free(struct early_message *message);

// False if a receive has matched it.
bool early_withdraw_offer(struct channel *channel, uint64_t number);

static inline const struct kept_offer *early_offer(const struct early_message *message)
{
    return (const void *)message->rest;
}

static inline int64_t early_bytes(const struct early_message *message)
{
    return message->is_offer ? (int64_t)early_offer(message)->offer.bytes : message->bytes;
}

static inline char *early_payload(struct early_message *message)
{
    return message->rest + (context_is_collective(message->entry.context) ? sizeof(struct signature) : 0);
}

// ---- rendezvous.c

void rendezvous_offer(struct transfer *send);
void rendezvous_accept(struct transfer *receive, const struct offer *offer, uint64_t number);
void rendezvous_withdraw(struct channel *channel, uint64_t number);
void rendezvous_fail(struct channel *channel);
packet_handler on_answer, on_data;

// ---- credit.c

enum { CREDIT_WINDOW = 1 << 20 };

// About what a message takes to keep.
static inline int64_t cost_of_message(int64_t eager_bytes)
{
    return eager_bytes + 64;
}

// For a sender whose credit has run out: true if it may send all the same.
bool credit_overdraw(struct channel *channel);
void credit_on_granted(struct channel *channel);

void credit_on_asked(struct channel *channel);
INTERNAL struct list refused_channels;
INTERNAL int64_t early_cost_total;
void credit_grant_needed(struct address from);

// The program waits for a message from there, so its sender must not be held back.
static inline void credit_expect(struct address from)
{
    if (unlikely(!list_is_empty(&refused_channels)))
        credit_grant_needed(from);
}

// The channel's early messages have shrunk.
void credit_reconsider(struct channel *channel);
