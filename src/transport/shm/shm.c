// Packets as records in rings. A sender starts in the receiver's inbox, and moves to a ring of its own once
// it has shown that it sends often, so memory and polling grow with the ranks and not with their pairs.
#include "transport/shm/shm.h"

#include "base/memory.h"
#include "engine/engine.h"
#include "transport/fabric.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/remote.h"
#include "transport/shm/segment.h"

enum { RECORDS_BEFORE_OWN_RING = 16 };

// A record's kind is a packet's kind, or one of these.
enum {
    RECORD_MORE = PACKET_KINDS, // more payload of the sender's current packet
    RECORD_RING_CLAIMED,        // the sender goes on in the ring that the header numbers
    RECORD_PARTIAL = 0x80,      // added to a kind: RECORD_MORE follows, and the slot ends with the total
};
enum { TOTAL_OFFSET = SLOT_BODY_BYTES - sizeof(int64_t) };
_Static_assert((int)HEADER_BYTES_MAX <= (int)TOTAL_OFFSET, "a header must leave room for the total");

struct link {
    struct ring_writer writer;
    int local_rank;
    int records_until_claim;
    enum remote_access access;
    bool pushing;
    struct peer *peer;
    struct list in_blocked; // while the outbox waits for room; otherwise an empty list
};

static struct ring_reader readers[1 + RINGS_PER_RANK];
static int reader_count;
static struct peer **local_peers; // by local rank
static struct list blocked_links = EMPTY_LIST(blocked_links);

static inline uint32_t bytes_outside_slot(unsigned kind, size_t header_bytes, size_t bytes)
{
    return header_bytes + bytes > SLOT_BODY_BYTES || kind & RECORD_PARTIAL ? (uint32_t)bytes : 0;
}

// ---- Sending

// Returns where the payload goes, or NULL if the ring is full.
static ALWAYS_INLINE char *record_begin(struct link *link, struct record *record, unsigned kind,
                                        const void *header, size_t header_bytes, size_t bytes)
{
    uint32_t outside = bytes_outside_slot(kind, header_bytes, bytes);
    if (!ring_reserve(&link->writer, outside, record))
        return NULL;
    struct slot *slot = record->slot;
    slot->sender = (uint16_t)job.local_rank;
    slot->kind = (uint8_t)kind;
    slot->header_bytes = (uint8_t)header_bytes;
    slot->bytes = (uint16_t)bytes;
    copy_short(slot->body, header, header_bytes);
    transport_bytes[TRANSPORT_SHM].sent += header_bytes + bytes;
    return outside ? record->data : slot->body + header_bytes;
}

static COLD void claim_ring(struct link *link)
{
    struct mailbox *mailbox = &mailboxes[link->local_rank];
    struct record record;
    link->records_until_claim = INT32_MAX;
    if (atomic_load(&mailbox->rings_claimed) >= RINGS_PER_RANK)
        return;
    uint32_t number = 0;
    if (!record_begin(link, &record, RECORD_RING_CLAIMED, &number, sizeof number, 0)) {
        link->records_until_claim = RECORDS_BEFORE_OWN_RING;
        return;
    }
    number = atomic_fetch_add(&mailbox->rings_claimed, 1);
    memcpy(record.slot->body, &number, sizeof number);
    record_publish(&record);
    doorbell_ring(link->local_rank);
    if (number < RINGS_PER_RANK)
        link->writer = (struct ring_writer){.ring = &mailbox->rings[number]};
}

static ALWAYS_INLINE void record_end(struct link *link, const struct record *record)
{
    record_publish(record);
    doorbell_ring(link->local_rank);
    if (unlikely(link->writer.shared) && --link->records_until_claim == 0)
        claim_ring(link);
}

static NOINLINE bool send_one_record(struct link *link, enum packet_kind kind, const void *header,
                                     size_t header_bytes, const void *data, size_t bytes)
{
    struct record record;
    char *payload =
        bytes <= RECORD_BYTES_MAX ? record_begin(link, &record, kind, header, header_bytes, bytes) : NULL;
    if (!payload)
        return false;
    if (bytes > 0)
        memcpy(payload, data, bytes);
    record_end(link, &record);
    return true;
}

static bool send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes)
{
    struct link *link = peer->link;
    if (header_bytes + bytes > SLOT_BODY_BYTES || link->writer.shared)
        return send_one_record(link, kind, header, header_bytes, data, bytes);
    struct record record;
    char *payload = record_begin(link, &record, kind & ~RECORD_PARTIAL, header, header_bytes, bytes);
    if (!payload)
        return false;
    copy_short(payload, data, bytes);
    record_end(link, &record);
    return true;
}

// The receiver copies one piece out while the sender copies the next one in.
static bool send_next_piece(struct link *link, struct parcel *parcel)
{
    int64_t total = parcel->payload.bytes, bytes = smaller(RECORD_BYTES_MAX, total - parcel->sent);
    bool first = parcel->sent == 0;
    unsigned kind = first ? parcel->kind | (bytes < total ? RECORD_PARTIAL : 0) : RECORD_MORE;
    struct record record;
    char *payload =
        record_begin(link, &record, kind, parcel->header, first ? parcel->header_bytes : 0, (size_t)bytes);
    if (!payload)
        return false;
    if (kind & RECORD_PARTIAL)
        memcpy(record.slot->body + TOTAL_OFFSET, &total, sizeof total);
    buffer_read(&parcel->payload, parcel->sent, payload, bytes);
    parcel->sent += bytes;
    record_end(link, &record);
    return true;
}

static bool drain_outbox(struct link *link)
{
    bool moved = false;
    link->pushing = true;
    for (struct parcel *parcel; (parcel = peer_first_parcel(link->peer)) && send_next_piece(link, parcel);) {
        moved = true;
        if (parcel->sent == parcel->payload.bytes)
            peer_parcel_sent(link->peer);
    }
    link->pushing = false;
    return moved;
}

static void push(struct peer *peer)
{
    struct link *link = peer->link;
    if (link->pushing)
        return;
    drain_outbox(link);
    if (!list_is_empty(&peer->outbox) && list_is_empty(&link->in_blocked)) {
        list_append(&blocked_links, &link->in_blocked);
        engine_rouse();
    }
}

static NOINLINE bool push_blocked(void)
{
    bool moved = false;
    list_each_safely(entry, &blocked_links) {
        struct link *link = container_of(entry, struct link, in_blocked);
        moved |= drain_outbox(link);
        if (list_is_empty(&link->peer->outbox)) {
            list_remove(entry);
            list_init(entry);
        }
    }
    return moved;
}

// ---- Receiving

static COLD void wake_writers(struct ring *ring)
{
    uint64_t sleeping = atomic_exchange(&ring->sleeping_writers, 0);
    for (int local_rank = 0; local_rank < job.local_size; local_rank++)
        if (sleeping >> local_rank % 64 & 1)
            doorbell_ring(local_rank);
}

static NOINLINE void receive_other(struct peer *peer, const struct slot *slot, struct packet *packet)
{
    if (slot->kind == RECORD_MORE) {
        peer_deliver_more(peer, packet->data, packet->present);
    } else if (slot->kind == RECORD_RING_CLAIMED) {
        uint32_t number;
        memcpy(&number, slot->body, sizeof number);
        if (number < RINGS_PER_RANK)
            readers[reader_count++].ring = &mailboxes[job.local_rank].rings[number];
    } else {
        memcpy(&packet->bytes, slot->body + TOTAL_OFFSET, sizeof packet->bytes);
        peer_deliver(peer, slot->kind & ~RECORD_PARTIAL, packet);
    }
}

static NOINLINE void receive(struct ring_reader *reader, const struct slot *slot)
{
    uint32_t outside = bytes_outside_slot(slot->kind, slot->header_bytes, slot->bytes);
    struct record record = record_at(reader->ring, reader->position, outside);
    struct packet packet = {slot->body, slot->header_bytes,
                            outside ? record.data : slot->body + slot->header_bytes, slot->bytes,
                            slot->bytes};
    transport_bytes[TRANSPORT_SHM].received += packet.header_bytes + slot->bytes;
    struct peer *peer = local_peers[slot->sender];
    if (unlikely(!peer))
        peer = peer_of(process_in_job(job.id, job.local_ranks[slot->sender]));
    if (likely(slot->kind < PACKET_KINDS))
        peer_deliver(peer, slot->kind, &packet);
    else
        receive_other(peer, slot, &packet);
    ring_release(reader, &record);
    if (unlikely(atomic_load_explicit(&reader->ring->sleeping_writers, memory_order_relaxed)))
        wake_writers(reader->ring);
}

// One record from each ring: the next may be for a receive that the program is about to post.
static bool poll_rings(void)
{
    bool moved = false;
    for (int i = 0; i < reader_count; i++) {
        const struct slot *slot = ring_peek(&readers[i]);
        if (slot) {
            receive(&readers[i], slot);
            moved = true;
        }
    }
    if (unlikely(!list_is_empty(&blocked_links)))
        moved |= push_blocked();
    return moved;
}

// ---- Setting up

static bool arm(void)
{
    doorbell_arm();
    list_each(entry, &blocked_links) {
        struct ring *ring = container_of(entry, struct link, in_blocked)->writer.ring;
        atomic_fetch_or(&ring->sleeping_writers, UINT64_C(1) << job.local_rank % 64);
    }
    return true;
}

static bool read_remote(struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    struct link *link = peer->link;
    return remote_read(link->local_rank, &link->access, to, address, bytes);
}

static bool write_remote(struct peer *peer, uint64_t address, const void *from, size_t bytes)
{
    struct link *link = peer->link;
    return remote_write(link->local_rank, &link->access, address, from, bytes);
}

void shm_attach(struct peer *peer)
{
    static const struct transport transport = {.name = "shm",
                                               .send_now = send_now,
                                               .push = push,
                                               .read_remote = read_remote,
                                               .write_remote = write_remote};
    struct link *link = allocate_zeroed(1, sizeof *link);
    link->local_rank = job.local_rank_of[process_rank(peer->process)];
    link->writer = (struct ring_writer){.ring = &mailboxes[link->local_rank].inbox, .shared = true};
    link->records_until_claim = RECORDS_BEFORE_OWN_RING;
    link->peer = peer;
    list_init(&link->in_blocked);
    peer->transport = &transport;
    peer->link = link;
    local_peers[link->local_rank] = peer;
}

status shm_start(void)
{
    static struct source source = {.poll = poll_rings, .arm = arm, .disarm = doorbell_disarm};
    TRY(segment_start());
    if (job.local_size == 1)
        return OK;
    TRY(doorbell_start());
    remote_start();
    local_peers = allocate_zeroed((size_t)job.local_size, sizeof(struct peer *));
    readers[reader_count++].ring = &mailboxes[job.local_rank].inbox;
    engine_add_source(&source);
    return OK;
}
