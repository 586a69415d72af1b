// A netmod's messages and loans, in whatever order they come, back into packets.
#include "base/memory.h"
#include "transport/netmod/connection.h"

enum { LOANS_PER_RECEIPT = 8 };

struct early_message {
    size_t bytes;
    char data[];
};

static void post_fetch(struct netmod_connection *relay, struct fragment *piece)
{
    if (!piece->posted && !relay_is_broken(relay))
        piece->posted = (netmod->receive_bulk ? netmod->receive_bulk : netmod->get)(&piece->operation);
}

static void start_fetch(struct netmod_connection *relay, uint32_t sequence,
                        const struct zero_copy_header *ticket)
{
    struct receive_stream *incoming = &relay->endpoint.peer->incoming;
    if (ticket->bytes <= 0 || ticket->bytes > incoming->expected - incoming->received) {
        netmod_fail(&relay->endpoint, "it lent bytes that are in no packet");
        return;
    }
    struct fragment *piece = piece_new(relay, sequence);
    struct network_operation *operation = &piece->operation;
    operation->bulk_bytes = ticket->bytes;
    piece->owns_bulk = incoming->received + ticket->bytes > incoming->buffer.bytes ||
                       !operation_load_in_place(operation, &incoming->buffer, incoming->received);
    if (piece->owns_bulk)
        operation->bulk = allocate((size_t)ticket->bytes);
    // The data of a matched message concerns no later packet, so the next loan can be under way with it.
    relay->blocked =
        relay->reader.kind != PACKET_DATA || incoming->received + ticket->bytes < incoming->expected;
    if (!relay->blocked) {
        piece->incoming = *incoming;
        *incoming = (struct receive_stream){0};
    }
    list_append(&relay->fetches, &piece->link);
    if (relay_is_connected(relay) && !netmod->receive_bulk)
        piece->holds_key =
            relay_went_well(relay, netmod->open_key(operation->endpoint, &ticket->key, &operation->place));
    post_fetch(relay, piece);
    relay_mark_busy(relay);
}

// Fetches finish in order, so a receipt covers the loans before it too.
static void send_receipt(struct netmod_connection *relay, uint32_t sequence)
{
    if (++relay->unreceipted < LOANS_PER_RECEIPT && !list_is_empty(&relay->fetches))
        return;
    relay->unreceipted = 0;
    relay_post(relay, relay_queue_piece(relay, sequence, MESSAGE_ACK));
}

static void finish_fetch(struct netmod_connection *relay, struct fragment *piece)
{
    struct peer *peer = relay->endpoint.peer;
    const struct network_operation *operation = &piece->operation;
    struct receive_stream current = peer->incoming;
    bool has_own_incoming = piece->incoming.expected > 0;
    list_remove(&piece->link);
    main_endpoint.bytes[netmod->kind].received += (uint64_t)operation->bulk_bytes;
    if (!netmod->receive_bulk)
        send_receipt(relay, operation->sequence);
    if (has_own_incoming)
        peer->incoming = piece->incoming;
    if (piece->owns_bulk)
        peer_deliver_more(peer, operation->bulk, operation->bulk_bytes);
    else
        peer_incoming_filled(peer, operation->bulk_bytes);
    if (has_own_incoming)
        peer->incoming = current;
    else
        relay->blocked = false;
    piece_free(piece);
}

// Returns how many of the bytes it takes up, which is more than there are if they hold no ticket.
static size_t read_ticket(struct zero_copy_header *ticket, const char *data, size_t bytes)
{
    *ticket = (struct zero_copy_header){0};
    memcpy(ticket, data, bytes < sizeof *ticket ? bytes : sizeof *ticket);
    return ticket->key.data_bytes <= KEY_BYTES_MAX ? ticket_bytes(ticket) : bytes + 1;
}

static void consume(struct netmod_connection *relay, const char *message, size_t bytes)
{
    struct message_header label;
    struct zero_copy_header ticket;
    memcpy(&label, message, sizeof label);
    size_t start = sizeof label;
    if (label.kind == MESSAGE_ZERO_COPY)
        start += read_ticket(&ticket, message + start, bytes - start);
    relay->next_in++;
    if (bytes < start || !frames_read(&relay->reader, relay->endpoint.peer, message + start, bytes - start))
        netmod_fail(&relay->endpoint, "it sent something that is no packet");
    else if (label.kind == MESSAGE_ZERO_COPY)
        start_fetch(relay, label.sequence, &ticket);
}

static void take_receipt(struct netmod_connection *relay, uint32_t sequence)
{
    list_each(link, &relay->pieces) {
        struct fragment *piece = container_of(link, struct fragment, link);
        if ((int32_t)(sequence - piece->operation.sequence) >= 0)
            piece->awaits_receipt = false;
    }
    relay_mark_busy(relay);
}

static NOINLINE void hold(struct netmod_connection *relay, uint32_t sequence, const void *message,
                          size_t bytes)
{
    struct early_message *early = allocate(sizeof *early + bytes);
    early->bytes = bytes;
    memcpy(early->data, message, bytes);
    free(map_remove(&relay->early, sequence));
    map_put(&relay->early, sequence, early);
}

void netmod_receive(const void *message, size_t bytes)
{
    struct message_header label;
    if (bytes < sizeof label)
        return;
    memcpy(&label, message, sizeof label);
    if (process_job(label.sender) != job.id || (uint32_t)label.sender >= (uint32_t)job.size)
        return;
    struct peer *peer = peer_of(label.sender);
    struct netmod_connection *relay = peer->link;
    if (peer->transport != &relay_transport || relay_is_broken(relay))
        return;
    main_endpoint.bytes[netmod->kind].received += bytes;
    if (label.kind == MESSAGE_ACK)
        take_receipt(relay, label.sequence);
    else if (label.sequence != relay->next_in || relay->blocked)
        hold(relay, label.sequence, message, bytes);
    else
        consume(relay, message, bytes);
    if (unlikely(relay->early.count))
        relay_mark_busy(relay);
}

bool relay_advance_receiving(struct netmod_connection *relay)
{
    list_each(link, &relay->fetches) {
        struct fragment *fetch = container_of(link, struct fragment, link);
        post_fetch(relay, fetch);
        if (link == relay->fetches.next && piece_is_done(fetch) && !relay_is_broken(relay)) {
            finish_fetch(relay, fetch);
            return true;
        }
    }
    if (relay->blocked || relay->early.count == 0)
        return false;
    SCOPED struct early_message *early = map_remove(&relay->early, relay->next_in);
    if (early)
        consume(relay, early->data, early->bytes);
    return early != NULL;
}
