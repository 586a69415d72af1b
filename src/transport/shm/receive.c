// Packets out of rings.
#include "engine/spin.h"
#include "transport/shm/link.h"

enum { SLOTS_FETCHED_AHEAD = 6, RECORDS_PER_POLL = 64, IDLE_WATCHES_MAX = 1000 };

static ALWAYS_INLINE bool is_written(const struct reply_state *reply)
{
    return atomic_load_explicit(&reply->slot->lap, memory_order_acquire) == reply->next_lap;
}

// A reply slot is full but out of order, so the next record is in the other reply slot or the ring.
static NOINLINE const struct ring_slot *first_of(const struct shm_link *link, const struct ring_slot *in_ring)
{
    for (const struct reply_state *reply = link->replies.each; reply < link->replies.each + 2; reply++)
        if (is_written(reply) && reply->slot->position == link_records_read(link))
            return reply->slot;
    return in_ring;
}

// The other rank's next record, or NULL. The ring is read first, so that a reply slot which was written
// before the ring's next record is sure to be seen.
static ALWAYS_INLINE const struct ring_slot *link_peek(const struct shm_link *link)
{
    const struct ring_slot *in_ring = ring_peek(&link->reader);
    // The slot is chosen by an index and not a branch. Speculating past a branch, the processor would read
    // both slots, and take one away from the other rank just as that is about to write it.
    unsigned likelier = link->replies.likelier;
    const struct reply_state *reply =
        &link->replies.each[likelier ^ !is_written(&link->replies.each[likelier])];
    if (!is_written(reply))
        return in_ring;
    return likely(reply->slot->position == link_records_read(link)) ? reply->slot : first_of(link, in_ring);
}

static ALWAYS_INLINE bool is_reply_slot(const struct shm_link *link, const struct ring_slot *slot)
{
    return slot == link->replies.each[0].slot || slot == link->replies.each[1].slot;
}

static ALWAYS_INLINE void watch_data(const struct shm_link *link, struct position position)
{
    if (link->watched_bytes)
        spin_watch(record_at(link->reader.ring, position, link->watched_bytes).data, link->watched_bytes);
}

void shm_wake_writers(struct ring *ring)
{
    uint64_t sleeping = atomic_exchange(&ring->sleeping_writers, 0);
    for (int local_rank = 0; local_rank < job.local_size; local_rank++)
        if (sleeping >> local_rank % 64 & 1)
            doorbell_ring(local_rank);
}

static ALWAYS_INLINE void release(struct ring_reader *reader, struct position next)
{
    if (ring_release(reader, next) &&
        atomic_load_explicit(&reader->ring->sleeping_writers, memory_order_relaxed))
        shm_wake_writers(reader->ring);
}

static ALWAYS_INLINE void take_turn(struct shm_link *link, const struct ring_slot *slot)
{
    struct reply_slots *replies = &link->replies;
    link->watched_bytes = link->watched_in_a_row = 0;
    uint8_t index = slot == replies->each[1].slot;
    replies->each[index].next_lap++;
    replies->each[index].is_held = true;
    replies->received++;
    replies->cross = index != replies->last;
    replies->last = index;
    replies->likelier = !index;
}

// For a record whose payload is in its slot or in a bounce buffer.
static ALWAYS_INLINE const char *payload_of(const struct shm_link *link, const struct ring_slot *slot)
{
    return slot->kind & RECORD_BOUNCED ? bounce_buffer_at(link, trailer_of(slot).place)
                                       : slot->body + slot->header_bytes;
}

static ALWAYS_INLINE void keep_bounce_buffer(struct shm_link *link, const struct ring_slot *slot)
{
    if (slot->kind & RECORD_BOUNCED)
        link->bounce_buffers[link->bounce_count++] = trailer_of(slot).place;
}

// A record of a ring that is being read.
struct opened {
    const char *data;
    struct position next;
};

static ALWAYS_INLINE struct opened open_record(struct shm_link *link, const struct ring_reader *reader,
                                               const struct ring_slot *slot)
{
    link->watched_bytes = link->watched_in_a_row = 0;
    if (likely(fits_in_slot(slot->kind, slot->header_bytes, slot->bytes)) || slot->kind & RECORD_BOUNCED)
        return (struct opened){payload_of(link, slot), {reader->position.slot + 1, reader->position.data}};
    struct record record = record_at(reader->ring, reader->position, slot->bytes);
    link->idle_watches = 0;
    link->watched_bytes =
        slot->bytes <= WATCHED_BYTES_MAX && reader == &link->reader && !job.oversubscribed ? slot->bytes : 0;
    return (struct opened){record.data, record.next};
}

static void receive_more(struct shm_link *link, const void *data, int64_t bytes)
{
    const struct receive_stream *incoming = &link->peer->incoming;
    link->peer->more_is_awaited =
        incoming->received + bytes < incoming->expected && list_is_empty(&link->shm->blocked_links);
    peer_deliver_more(link->peer, data, bytes);
}

static ALWAYS_INLINE void deliver(struct shm_link *link, const struct ring_slot *slot, const char *data)
{
    struct packet packet = {slot->body, slot->header_bytes, data, slot->bytes, slot->bytes};
    link->bytes->received += packet.header_bytes + slot->bytes;
    unsigned kind = slot->kind % RECORD_BOUNCED;
    if (unlikely(slot->kind & RECORD_PARTIAL))
        packet.bytes = (int64_t)trailer_of(slot).total;
    if (likely(kind < PACKET_KINDS))
        peer_deliver(link->peer, kind, &packet);
    else
        receive_more(link, packet.data, packet.present);
    keep_bounce_buffer(link, slot);
}

static NOINLINE void receive_record(struct shm_link *link, struct ring_reader *reader,
                                    const struct ring_slot *slot)
{
    struct opened record = open_record(link, reader, slot);
    // In a burst, the misses on the following slots then overlap.
#pragma GCC unroll 6
    for (uint32_t ahead = 0; ahead < SLOTS_FETCHED_AHEAD; ahead++)
        __builtin_prefetch(slot_at(reader->ring, (struct position){record.next.slot + ahead, 0}));
    watch_data(link, record.next);
    deliver(link, slot, record.data);
    release(reader, record.next);
}

// The handler gets a copy of the slot, so that it can send its reply in the slot itself.
static NOINLINE void receive_reply(struct shm_link *link, const struct ring_slot *slot)
{
    struct ring_slot copy;
    memcpy(&copy, slot, sizeof copy);
    take_turn(link, slot);
    deliver(link, &copy, payload_of(link, &copy));
}

static ALWAYS_INLINE void receive_peeked(struct shm_link *link, const struct ring_slot *slot)
{
    if (is_reply_slot(link, slot))
        receive_reply(link, slot);
    else
        receive_record(link, &link->reader, slot);
}

static struct shm_link *sender_of(const struct shm_endpoint *shm, const struct ring_slot *slot)
{
    struct shm_link *link = shm->links[slot->sender];
    return likely(link)
               ? link
               : endpoint_peer(shm->endpoint, process_in_job(job.id, job.local_ranks[slot->sender]))->link;
}

NOINLINE void shm_receive_from_inbox(struct shm_endpoint *shm, const struct ring_slot *slot)
{
    struct shm_link *link = sender_of(shm, slot);
    unsigned kind = slot->kind;
    if (likely(kind != RECORD_RING_CLAIMED && kind != RECORD_LEAVING)) {
        receive_record(link, &shm->inbox, slot);
        link_count_inbox_record(link);
        return;
    }
    uint32_t number;
    memcpy(&number, slot->body, sizeof number);
    link->bytes->received += sizeof number;
    release(&shm->inbox, open_record(link, &shm->inbox, slot).next);
    if (kind == RECORD_RING_CLAIMED) {
        link_follow_claim(link, number);
        return;
    }
    while (link->reader.ring && (slot = link_peek(link)))
        receive_peeked(link, slot);
    link_follow_leaving(link);
}

// Usually takes only one record, since the next may be for a receive that the program is about to post.
static NOINLINE void receive_from_ring(struct shm_link *link, const struct ring_slot *slot)
{
    int left = RECORDS_PER_POLL;
    do {
        link->peer->more_is_awaited = false;
        receive_peeked(link, slot);
    } while (link->peer->more_is_awaited && --left > 0 && (slot = link_peek(link)));
}

static ALWAYS_INLINE bool poll_rings(struct shm_endpoint *shm, bool moved)
{
    for (int i = 0; i < shm->ringed_count; i++) {
        struct shm_link *link = shm->ringed_links[i];
        const struct ring_slot *slot = link_peek(link);
        if (!slot) {
            watch_data(link, link->reader.position);
            // The prefetch slows every empty poll, so it stops after IDLE_WATCHES_MAX of them.
            if (link->watched_bytes && ++link->idle_watches == IDLE_WATCHES_MAX)
                link->watched_bytes = 0;
            continue;
        }
        moved = true;
        receive_from_ring(link, slot);
    }
    if (unlikely(!list_is_empty(&shm->blocked_links)))
        moved |= push_blocked_links(shm);
    return moved;
}

bool shm_poll(struct source *source)
{
    struct shm_endpoint *shm = container_of(source, struct shm_endpoint, source);
    const struct ring_slot *slot = ring_peek(&shm->inbox);
    if (slot)
        shm_receive_from_inbox(shm, slot);
    return poll_rings(shm, slot);
}

bool shm_poll_rings(struct shm_endpoint *shm)
{
    return poll_rings(shm, false);
}

static NOINLINE int64_t take_record(struct shm_link *link, const struct ring_slot *slot, void *to)
{
    size_t bytes = slot->bytes;
    bool is_reply = is_reply_slot(link, slot);
    struct opened record =
        is_reply ? (struct opened){.data = payload_of(link, slot)} : open_record(link, &link->reader, slot);
    if (bytes > CACHE_LINE)
        move_bytes(to, record.data, bytes);
    else
        copy_short(to, record.data, bytes);
    keep_bounce_buffer(link, slot);
    if (is_reply)
        take_turn(link, slot);
    else
        release(&link->reader, record.next);
    return (int64_t)bytes;
}

// On an oversubscribed host, only a sender that has a core can answer soon.
static ALWAYS_INLINE bool is_worth_spinning(const struct shm_link *link)
{
    return list_is_empty(&link->shm->blocked_links) &&
           !atomic_load_explicit(&doorbells[link->local_rank].is_away, memory_order_relaxed);
}

int64_t shm_receive_now(struct peer *peer, enum packet_kind kind, struct short_header header, void *to,
                        int64_t room)
{
    struct shm_link *link = peer->link;
    if (!link->reader.ring)
        return -1;
    const struct ring_slot *slot = NULL;
    for (int looks = PAUSED_LOOKS; !(slot = link_peek(link));) {
        if (--looks == 0 || !is_worth_spinning(link))
            return -1;
        // Only a short packet's reply slot is prefetched for writing. A longer one takes a while to write,
        // and its sender should keep the line meanwhile.
        if (room <= SLOT_BODY_BYTES - (int64_t)sizeof header)
            spin_pause_to_answer(link->replies.each[link->replies.likelier].slot);
        else
            spin_pause();
        watch_data(link, link->reader.position);
    }
    struct short_header found;
    memcpy(&found, slot->body, sizeof found);
    int64_t bytes = slot->bytes;
    if ((slot->kind & ~RECORD_BOUNCED) != kind || slot->header_bytes != sizeof header ||
        found.words[0] != header.words[0] || found.words[1] != header.words[1] || bytes > room)
        return -1;
    peer_count_arrival(peer);
    link->bytes->received += sizeof header + (size_t)bytes;
    if (!is_reply_slot(link, slot) || slot->kind != kind)
        return take_record(link, slot, to);
    copy_short(to, slot->body + sizeof header, (size_t)bytes);
    take_turn(link, slot);
    return bytes;
}
