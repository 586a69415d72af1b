// Packets into rings.
#include "engine/engine.h"
#include "engine/spin.h"
#include "transport/shm/link.h"

enum { SLOTS_CLAIMED_AHEAD = 16, PIECE_BYTES_MIN = 8 << 10 };

// The header has just been stored word by word, so it is loaded likewise. A wider load would defeat store
// forwarding and wait for all earlier stores, among them the last packet's with its cache miss.
static ALWAYS_INLINE void copy_by_words(char *to, const void *header)
{
    typedef uint64_t word __attribute__((may_alias, aligned(1)));
    const volatile word *from = header;
    uint64_t first = from[0], second = from[1];
    memcpy(to, &first, sizeof first);
    memcpy(to + sizeof first, &second, sizeof second);
}

static ALWAYS_INLINE void fill_slot(struct shm_link *link, struct ring_slot *slot, unsigned kind,
                                    const void *header, size_t header_bytes, size_t bytes)
{
    slot->kind = (uint8_t)kind;
    slot->header_bytes = (uint8_t)header_bytes;
    slot->bytes = (uint16_t)bytes;
    if (likely(header_bytes == sizeof(struct short_header)))
        copy_by_words(slot->body, header);
    else
        copy_short(slot->body, header, header_bytes);
    link->bytes->sent += header_bytes + bytes;
}

// ---- Records of any size, in any ring

static bool reserve_in_inbox(struct shm_link *link, uint32_t data_bytes, struct record *record)
{
    struct mailbox *mailboxes = link->shm->mailboxes;
    return ring_reserve_shared(&mailboxes[link->local_rank].inbox, data_bytes, record, link->local_rank,
                               &mailboxes[job.local_rank].intent);
}

bool link_send_to_inbox(struct shm_link *link, unsigned kind, uint32_t number)
{
    struct record record;
    if (!reserve_in_inbox(link, 0, &record))
        return false;
    record.slot->sender = (uint16_t)job.local_rank;
    fill_slot(link, record.slot, kind, &number, sizeof number, 0);
    record_publish(&record);
    doorbell_ring_for(link->local_rank, link->worker);
    return true;
}

// Takes a reply slot, or else the next slot of a ring that has no other writer. The record has no data
// area.
static ALWAYS_INLINE bool reserve_slot(struct shm_link *link, struct record *record)
{
    struct ring_writer *writer = &link->writer;
    struct position at = writer->reserved;
    struct reply_slots *replies = &link->replies;
    if (replies->each[0].is_held | replies->each[1].is_held) {
        replies->last ^= !replies->each[replies->last].is_held;
        replies->likelier = replies->last ^ replies->cross;
        struct reply_state *reply = &replies->each[replies->last];
        reply->is_held = false;
        reply->slot->position = (uint16_t)(at.slot + replies->sent++);
        *record = (struct record){.slot = reply->slot, .lap = reply->next_lap++};
        return true;
    }
    if (unlikely(at.slot - writer->released.slot == RING_SLOTS) &&
        !ring_has_room(writer, (struct position){at.slot + 1, at.data}))
        return false;
    writer->reserved.slot++;
    *record = (struct record){.slot = slot_at(writer->ring, at), .lap = lap_at(at)};
    // In a burst, each store would otherwise wait in turn for its line to leave the reader's cache.
    prefetch_for_writing(slot_at(writer->ring, (struct position){at.slot + SLOTS_CLAIMED_AHEAD, 0}));
    return true;
}

// Sends `bytes` of the payload from `offset`, or nothing if the ring is full. The reader is watching the
// slot, so that is written last and in one go.
static bool send_record(struct shm_link *link, unsigned kind, const void *header, size_t header_bytes,
                        const struct buffer *payload, int64_t offset, int64_t bytes)
{
    struct record record;
    struct trailer trailer = {.total = (uint64_t)payload->bytes};
    bool outside = !fits_in_slot(kind, header_bytes, (size_t)bytes);
    if (outside && link->bounce_count > 0 && !link->writer.shared) {
        if (!reserve_slot(link, &record))
            return false;
        kind |= RECORD_BOUNCED;
        trailer.place = link->bounce_buffers[--link->bounce_count];
        buffer_read(payload, offset, bounce_buffer_at(link, trailer.place), bytes);
    } else {
        uint32_t data_bytes = outside ? (uint32_t)bytes : 0;
        if (unlikely(link->writer.shared) ? !reserve_in_inbox(link, data_bytes, &record)
                                          : !ring_reserve(&link->writer, data_bytes, &record))
            return false;
        trailer.place = (uint16_t)((size_t)(record.data - link->writer.ring->data) / CACHE_LINE);
        copier_copy(&link->copier, outside ? record.data : record.slot->body + header_bytes, payload, offset,
                    bytes);
        record.slot->sender = (uint16_t)job.local_rank;
    }
    fill_slot(link, record.slot, kind, header, header_bytes, (size_t)bytes);
    if (outside)
        memcpy(record.slot->body + TRAILER_OFFSET, &trailer, sizeof trailer);
    record_publish(&record);
    doorbell_ring_for(link->local_rank, link->worker);
    if (link->records_until_claim > 0 && --link->records_until_claim == 0)
        link_claim_area(link);
    return true;
}

// ---- Short packets

// The payload goes to the ring's data area and not to a bounce buffer, so that the reader can prefetch it.
static bool send_watched(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                         const void *data, size_t bytes)
{
    enum { BYTES_CLAIMED_AHEAD = 2 * WATCHED_BYTES_MAX, BURST_RECORDS_MIN = 4 };
    struct shm_link *link = peer->link;
    struct ring *ring = link->writer.ring;
    struct record record;
    if (unlikely(!ring_reserve(&link->writer, (uint32_t)bytes, &record)))
        return false;
    spin_claim(record.slot, record.data, (int64_t)bytes);
    peer_count_packet(peer);
    memcpy(record.data, data, bytes);
    fill_slot(link, record.slot, kind, header, header_bytes, bytes);
    record_publish(&record);
    doorbell_ring_for(link->local_rank, link->worker);
    // Later lines are prefetched only in a burst, since a reader that is waiting would take them back.
    if (++link->watched_in_a_row > BURST_RECORDS_MIN) {
        struct position later = {record.next.slot + SLOTS_CLAIMED_AHEAD,
                                 record.next.data + BYTES_CLAIMED_AHEAD};
        record = record_at(ring, later, (uint32_t)bytes);
        spin_claim(record.slot, record.data, (int64_t)bytes);
    }
    return true;
}

static NOINLINE bool send_as_one_record(struct peer *peer, enum packet_kind kind, const void *header,
                                        size_t header_bytes, const void *data, size_t bytes)
{
    if (bytes <= WATCHED_BYTES_MAX && !((struct shm_link *)peer->link)->writer.shared && !job.oversubscribed)
        return send_watched(peer, kind, header, header_bytes, data, bytes);
    struct buffer payload = buffer_of_bytes(data, (int64_t)bytes);
    if (bytes > RECORD_BYTES_MAX ||
        !send_record(peer->link, kind, header, header_bytes, &payload, 0, payload.bytes))
        return false;
    peer_count_packet(peer);
    return true;
}

static ALWAYS_INLINE bool send_in_slot(struct peer *peer, enum packet_kind kind, const void *header,
                                       size_t header_bytes, const void *data, size_t bytes)
{
    struct shm_link *link = peer->link;
    if (unlikely(header_bytes + bytes > SLOT_BODY_BYTES || link->writer.shared))
        return send_as_one_record(peer, kind, header, header_bytes, data, bytes);
    struct record record;
    if (unlikely(!reserve_slot(link, &record)))
        return false;
    peer_count_packet(peer);
    fill_slot(link, record.slot, kind, header, header_bytes, bytes);
    copy_short(record.slot->body + header_bytes, data, bytes);
    record_publish(&record);
    doorbell_ring_for(link->local_rank, link->worker);
    return true;
}

static NOINLINE bool send_with_any_header(struct peer *peer, enum packet_kind kind, const void *header,
                                          size_t header_bytes, const void *data, size_t bytes)
{
    return send_in_slot(peer, kind, header, header_bytes, data, bytes);
}

// The program's own messages get code that knows the size of their header.
bool shm_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                  const void *data, size_t bytes)
{
    if (header_bytes != sizeof(struct short_header))
        return send_with_any_header(peer, kind, header, header_bytes, data, bytes);
    return send_in_slot(peer, kind, header, sizeof(struct short_header), data, bytes);
}

// ---- Send descriptors

// The receiver copies one piece out while the sender copies the next one in. Each piece costs a few transfers
// between cores, so pieces are as long as possible, unless the receiver would idle during slow packing. They
// are equally long, so that each finds all of its bounce buffer in the cache.
static int64_t piece_bytes(const struct send_descriptor *desc)
{
    enum { PACKED_PIECES = 3 };
    int64_t total = desc->payload.bytes;
    if (total <= PIECE_BYTES_MIN)
        return total;
    int64_t pieces = (total - 1) / RECORD_BYTES_MAX + 1;
    if (desc->payload.layout && !desc->is_both_ways)
        pieces = larger(pieces, smaller((total - 1) / PIECE_BYTES_MIN + 1, PACKED_PIECES));
    return round_up((total - 1) / pieces + 1, CACHE_LINE);
}

static bool send_next_piece(struct shm_link *link, struct send_descriptor *desc)
{
    int64_t total = desc->payload.bytes;
    int64_t bytes = smaller(piece_bytes(desc), total - desc->sent);
    bool first = desc->sent == 0;
    unsigned kind = first ? desc->kind | (bytes < total ? RECORD_PARTIAL : 0) : RECORD_MORE;
    if (!send_record(link, kind, desc->header, first ? desc->header_bytes : 0, &desc->payload, desc->sent,
                     bytes))
        return false;
    desc->sent += bytes;
    return true;
}

// Sends at most a ringful, so that a reader who keeps up cannot keep this rank from polling. In an exchange
// it also stops to receive, which brings back bounce buffers that are in this core's cache.
static bool drain_outbox(struct shm_link *link)
{
    bool moved = false;
    uint64_t end = link->bytes->sent + RING_DATA_BYTES;
    link->pushing = true;
    for (struct send_descriptor *desc;
         link->bytes->sent < end && (desc = peer_first_desc(link->peer)) && send_next_piece(link, desc);) {
        moved = true;
        if (desc->sent == desc->payload.bytes)
            peer_desc_sent(link->peer);
        else if (desc->is_both_ways && link->bounce_count <= BOUNCE_BUFFERS_PER_RING / 2 &&
                 link->reader.ring && ring_peek(&link->reader))
            break;
    }
    link->pushing = false;
    return moved;
}

void shm_push(struct peer *peer)
{
    struct shm_link *link = peer->link;
    if (link->pushing)
        return;
    drain_outbox(link);
    if (!list_is_empty(&peer->outbox))
        link_await_room(link);
}

void link_await_room(struct shm_link *link)
{
    if (!list_is_empty(&link->in_blocked))
        return;
    list_append(&link->shm->blocked_links, &link->in_blocked);
    engine_rouse();
}

bool push_blocked_links(struct shm_endpoint *shm)
{
    bool moved = false;
    list_each_safely(entry, &shm->blocked_links) {
        struct shm_link *link = container_of(entry, struct shm_link, in_blocked);
        if (unlikely(link->must_leave))
            link_leave(link);
        moved |= drain_outbox(link);
        if (list_is_empty(&link->peer->outbox) && !link->must_leave) {
            list_remove(entry);
            list_init(entry);
        }
    }
    return moved;
}
