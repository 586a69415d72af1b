// Packets into a netmod's messages and loans.
#include "base/memory.h"
#include "transport/netmod/connection.h"

enum { PIECES_PER_PEER = 32, INJECT_BYTES_MAX = 8192, PACKED_LOAN_BYTES = 512 << 10 };

static size_t write_label(char *to, uint32_t sequence, enum message_kind kind)
{
    struct message_header label = {process_in_job(job.id, job.rank), sequence, kind};
    memcpy(to, &label, sizeof label);
    return sizeof label;
}

struct fragment *relay_queue_piece(struct netmod_connection *relay, uint32_t sequence, enum message_kind kind)
{
    struct fragment *piece = piece_new(relay, sequence);
    piece->operation.message_bytes = write_label(piece->message, sequence, kind);
    list_append(&relay->pieces, &piece->link);
    relay->piece_count++;
    return piece;
}

bool relay_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                    const void *data, size_t bytes)
{
    struct netmod_connection *relay = peer->link;
    size_t total = sizeof(struct message_header) + PREFIX_BYTES + header_bytes + bytes;
    if (total > netmod->inject_bytes || total > INJECT_BYTES_MAX || !relay_is_connected(relay))
        return false;
    char message[INJECT_BYTES_MAX];
    size_t length = write_label(message, relay->next_out, MESSAGE_BYTES);
    length += frame_write_head(message + length, kind, header, header_bytes, (int64_t)bytes);
    if (bytes)
        memcpy(message + length, data, bytes);
    if (!netmod->inject(&relay->endpoint, message, total))
        return false;
    relay->next_out++;
    peer_count_packet(peer);
    main_endpoint.bytes[netmod->kind].sent += total;
    return true;
}

static void lend(struct netmod_connection *relay, struct fragment *piece, const struct buffer *payload,
                 int64_t offset)
{
    struct network_operation *operation = &piece->operation;
    operation->bulk_bytes = smaller(payload->bytes - offset, netmod->bulk_bytes);
    piece->owns_bulk = !operation_load_in_place(operation, payload, offset);
    if (piece->owns_bulk) {
        operation->bulk_bytes = smaller(operation->bulk_bytes, PACKED_LOAN_BYTES);
        operation->bulk = allocate((size_t)operation->bulk_bytes);
        buffer_read(payload, offset, operation->bulk, operation->bulk_bytes);
    }
    struct zero_copy_header ticket = {.bytes = operation->bulk_bytes};
    piece->awaits_receipt = !netmod->receive_bulk;
    if (piece->awaits_receipt)
        relay_went_well(relay, netmod->expose(operation->bulk, ticket.bytes, false, &operation->bulk_region,
                                              &ticket.key));
    memcpy(operation->message + operation->message_bytes, &ticket, ticket_bytes(&ticket));
    operation->message_bytes += ticket_bytes(&ticket);
}

// A send descriptor's `sent` counts its frame's bytes that are in pieces.
static void cut_piece(struct netmod_connection *relay, struct send_descriptor *desc)
{
    const struct buffer *payload = &desc->payload;
    bool lends = payload->bytes > netmod->copied_bytes;
    struct fragment *piece =
        relay_queue_piece(relay, relay->next_out++, lends ? MESSAGE_ZERO_COPY : MESSAGE_BYTES);
    struct network_operation *operation = &piece->operation;
    int64_t head_bytes = PREFIX_BYTES + desc->header_bytes, offset = larger(0, desc->sent - head_bytes);
    if (lends)
        lend(relay, piece, payload, offset);
    if (desc->sent == 0)
        operation->message_bytes +=
            frame_write_head(operation->message + operation->message_bytes, desc->kind, desc->header,
                             desc->header_bytes, payload->bytes);
    int64_t room = lends ? 0 : (int64_t)(netmod->message_bytes - operation->message_bytes);
    int64_t copied = smaller(payload->bytes - offset, room);
    buffer_read(payload, offset, operation->message + operation->message_bytes, copied);
    operation->message_bytes += (size_t)copied;
    offset += copied + operation->bulk_bytes;
    desc->sent = head_bytes + offset;
    piece->ends_desc = offset == payload->bytes;
    main_endpoint.bytes[netmod->kind].sent += operation->message_bytes + (uint64_t)operation->bulk_bytes;
}

static struct send_descriptor *first_uncut(const struct peer *peer)
{
    list_each(link, &peer->outbox) {
        struct send_descriptor *desc = container_of(link, struct send_descriptor, link);
        if (desc->sent < frame_bytes(desc))
            return desc;
    }
    return NULL;
}

bool relay_post(struct netmod_connection *relay, struct fragment *piece)
{
    if (!piece->posted)
        piece->posted = relay_is_connected(relay) && netmod->post(&piece->operation);
    return piece->posted;
}

void relay_post_pieces(struct netmod_connection *relay)
{
    list_each(link, &relay->pieces)
        if (!relay_post(relay, container_of(link, struct fragment, link)))
            return;
    struct send_descriptor *desc = NULL;
    while (relay->piece_count < PIECES_PER_PEER && (desc = first_uncut(relay->endpoint.peer))) {
        cut_piece(relay, desc);
        if (!relay_post(relay, container_of(relay->pieces.previous, struct fragment, link)))
            return;
    }
}

bool relay_retire_pieces(struct netmod_connection *relay)
{
    bool any = false;
    while (!list_is_empty(&relay->pieces) && !relay_is_broken(relay)) {
        struct fragment *piece = container_of(relay->pieces.next, struct fragment, link);
        if (!piece_is_done(piece))
            break;
        bool ends_desc = piece->ends_desc;
        list_remove(&piece->link);
        relay->piece_count--;
        piece_free(piece);
        if (ends_desc)
            peer_desc_sent(relay->endpoint.peer);
        any = true;
    }
    return any;
}
