// Packets out of rings.
#include "transport/shm/link.h"

enum { SLOTS_FETCHED_AHEAD = 6, LOOKS_FOR_ONE_PACKET = 1024 };

struct ring_reader inbox;
static struct link *ringed_links[RINGS_PER_RANK];
static int ringed_count;

// The other rank's next record, or NULL. The ring is read first: a shuttle that was written before its next
// slot is then sure to be seen.
static ALWAYS_INLINE const struct slot *link_peek(const struct link *link)
{
    const struct slot *slot = ring_peek(&link->reader), *shuttle = link->shuttle;
    bool shuttle_is_next =
        atomic_load_explicit(&shuttle->lap, memory_order_acquire) == (uint16_t)(link->turns + 1) &&
        shuttle->position == (uint16_t)link->reader.position.slot;
    return shuttle_is_next ? shuttle : slot;
}

static COLD void wake_writers(struct ring *ring)
{
    uint64_t sleeping = atomic_exchange(&ring->sleeping_writers, 0);
    for (int local_rank = 0; local_rank < job.local_size; local_rank++)
        if (sleeping >> local_rank % 64 & 1)
            doorbell_ring(local_rank);
}

static ALWAYS_INLINE void release(struct ring_reader *reader, const struct record *record)
{
    ring_release(reader, record);
    if (unlikely(atomic_load_explicit(&reader->ring->sleeping_writers, memory_order_relaxed)))
        wake_writers(reader->ring);
}

static ALWAYS_INLINE void take_turn(struct link *link)
{
    link->turns++;
    link->has_turn = true;
}

static NOINLINE void deliver_other(struct peer *peer, const struct slot *slot, struct packet *packet)
{
    if (slot->kind == RECORD_MORE) {
        peer_deliver_more(peer, packet->data, packet->present);
    } else if (slot->kind == RECORD_RING_CLAIMED) {
        struct link *link = peer->link;
        uint32_t number;
        memcpy(&number, slot->body, sizeof number);
        if (number >= RINGS_PER_RANK)
            return;
        link->reader.ring = &mailboxes[job.local_rank].rings[number];
        ringed_links[ringed_count++] = link;
        link_share_shuttle(link);
    } else {
        memcpy(&packet->bytes, slot->body + TOTAL_OFFSET, sizeof packet->bytes);
        peer_deliver(peer, slot->kind & ~RECORD_PARTIAL, packet);
    }
}

static ALWAYS_INLINE void deliver(struct peer *peer, const struct slot *slot, const char *data)
{
    struct packet packet = {slot->body, slot->header_bytes, data, slot->bytes, slot->bytes};
    transport_bytes[TRANSPORT_SHM].received += packet.header_bytes + slot->bytes;
    if (likely(slot->kind < PACKET_KINDS))
        peer_deliver(peer, slot->kind, &packet);
    else
        deliver_other(peer, slot, &packet);
}

static NOINLINE void receive_record(struct peer *peer, struct ring_reader *reader, const struct slot *slot)
{
    uint32_t outside = bytes_outside_slot(slot->kind, slot->header_bytes, slot->bytes);
    struct record record = record_at(reader->ring, reader->position, outside);
    // In a burst, the misses on the following slots then overlap.
#pragma GCC unroll 6
    for (uint32_t ahead = 0; ahead < SLOTS_FETCHED_AHEAD; ahead++)
        __builtin_prefetch(slot_at(reader->ring, (struct position){record.next.slot + ahead, 0}));
    deliver(peer, slot, outside ? record.data : slot->body + slot->header_bytes);
    release(reader, &record);
}

static NOINLINE void receive_shuttle(struct link *link)
{
    deliver(link->peer, link->shuttle, link->shuttle->body + link->shuttle->header_bytes);
    take_turn(link);
}

static struct peer *sender_of(const struct slot *slot)
{
    struct peer *peer = local_peers[slot->sender];
    return likely(peer) ? peer : peer_of(process_in_job(job.id, job.local_ranks[slot->sender]));
}

// One record from each ring: the next may be for a receive that the program is about to post.
bool shm_poll(void)
{
    const struct slot *slot = ring_peek(&inbox);
    bool moved = slot;
    if (slot)
        receive_record(sender_of(slot), &inbox, slot);
    for (int i = 0; i < ringed_count; i++) {
        struct link *link = ringed_links[i];
        slot = link_peek(link);
        if (!slot)
            continue;
        moved = true;
        if (slot == link->shuttle)
            receive_shuttle(link);
        else
            receive_record(link->peer, &link->reader, slot);
    }
    if (unlikely(!list_is_empty(&blocked_links)))
        moved |= push_blocked_links();
    return moved;
}

static NOINLINE int64_t take_record(struct link *link, const struct slot *slot, void *to)
{
    size_t bytes = slot->bytes;
    uint32_t outside = bytes_outside_slot(0, slot->header_bytes, bytes);
    struct record record = record_at(link->reader.ring, link->reader.position, outside);
    if (outside)
        memcpy(to, record.data, bytes);
    else
        copy_short(to, slot->body + slot->header_bytes, bytes);
    release(&link->reader, &record);
    return (int64_t)bytes;
}

int64_t shm_receive_now(struct peer *peer, enum packet_kind kind, struct short_header header, void *to,
                        int64_t room)
{
    struct link *link = peer->link;
    if (!link->reader.ring)
        return -1;
    const struct slot *slot = NULL;
    for (int looks = job.crowded || !list_is_empty(&blocked_links) ? 1 : LOOKS_FOR_ONE_PACKET;
         !(slot = link_peek(link));)
        if (--looks == 0)
            return -1;
    struct short_header found;
    memcpy(&found, slot->body, sizeof found);
    int64_t bytes = slot->bytes;
    if (slot->kind != kind || slot->header_bytes != sizeof header || found.words[0] != header.words[0] ||
        found.words[1] != header.words[1] || bytes > room)
        return -1;
    traffic.packets_received++;
    transport_bytes[TRANSPORT_SHM].received += sizeof header + (size_t)bytes;
    if (slot != link->shuttle)
        return take_record(link, slot, to);
    copy_short(to, slot->body + sizeof header, (size_t)bytes);
    take_turn(link);
    return bytes;
}
