// What the files of the shared-memory transport share.
//
//   a receiver's mailbox:  | inbox: a ring that all may write | 6 sender areas: ring, bounce buffers |
//
// A sender starts in the receiver's inbox, and claims an area with a ring of its own once it has shown that
// it sends often. So memory and polling grow with the ranks, and not with their pairs.
//
// Two ranks that have rings to each other also share two reply slots. Each carries short packets both ways,
// in turns, which its lap counts. The rank that has just read one has the line in its cache, so its next
// packet costs one transfer between cores, where a fresh slot costs two.
//
//   request and reply:  A --slot 0--> B        exchange:  A --slot 0--> B    A <--slot 0-- B
//                       A <--slot 0-- B                   A <--slot 1-- B    A --slot 1--> B
//
// They share bounce buffers for the same reason. One carries a longer payload and stays with its reader, who
// later fills it while it is still in that core's cache. Traffic that flows one way runs out of them, and
// goes through the ring's data area.
#pragma once

#include "transport/fabric.h"
#include "transport/shm/copier.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/remote.h"
#include "transport/shm/segment.h"

// A record's kind is a packet's kind, or one of these.
enum {
    RECORD_MORE = PACKET_KINDS, // more payload of the sender's current packet
    RECORD_RING_CLAIMED,        // the sender goes on in the ring that the header numbers
    RECORD_LEAVING,             // the sender goes on in the inbox
    RECORD_BOUNCED = 0x40,      // added to a kind
    RECORD_PARTIAL = 0x80,      // added to a kind: RECORD_MORE follows
};

// The end of a slot whose payload is elsewhere.
struct trailer {
    uint64_t total : 48;
    uint64_t place : 16; // the bounce buffer, or else the first line in the data area
};
enum { TRAILER_OFFSET = SLOT_BODY_BYTES - sizeof(struct trailer) };
_Static_assert((int)HEADER_BYTES_MAX <= (int)TRAILER_OFFSET, "a header must leave room for the trailer");

static inline struct trailer trailer_of(const struct ring_slot *slot)
{
    struct trailer trailer;
    memcpy(&trailer, slot->body + TRAILER_OFFSET, sizeof trailer);
    return trailer;
}

static inline bool fits_in_slot(unsigned kind, size_t header_bytes, size_t bytes)
{
    return header_bytes + bytes <= SLOT_BODY_BYTES && kind < RECORD_BOUNCED;
}

// One worker's state.
struct shm_endpoint {
    struct source source;
    struct ring_reader inbox;
    int ringed_count;
    struct shm_link *ringed_links[RINGS_PER_RANK]; // those whose senders have a ring here
    struct list blocked_links;
    uint64_t inbox_records;
    int busiest;                 // the most inbox records from one link since the last review
    struct position suspect_end; // see deaths.c
    struct endpoint *endpoint;
    struct mailbox *mailboxes; // by local rank
    struct shm_link *links[];  // likewise, and NULL until first used
};

// Timings of a run of similar long messages from one rank: see copying.c.
struct copy_trial {
    int64_t message_bytes;
    bool quick_to_read;
    bool deviates; // from the way of copying that is usual for this size
    int periods_until_change, pause;
    int64_t usual_rate;
    struct period {
        int64_t start, bytes, messages;
    } period;
};

struct reply_slots {
    struct reply_state {
        struct ring_slot *slot; // until both rings exist, one that stays empty
        uint16_t next_lap;
        bool is_held; // it is this rank's turn to write
    } each[2];
    uint8_t last;     // the one that this rank has last written or read
    uint8_t likelier; // the slot that will more likely bring the other rank's next packet
    bool cross;       // the last packet came in the slot that this rank had not just written
    uint16_t sent, received;
};

// A worker's state for one other rank.
struct shm_link {
    struct ring_writer writer;
    struct ring_reader reader; // with no ring while the other rank uses the inbox
    struct reply_slots replies;
    bool pushing;
    uint8_t watched_in_a_row; // watched payloads sent since this rank last read a record
    uint16_t watched_bytes;   // of the last payload that was short enough to watch: see engine/spin.h
    uint16_t idle_watches;    // empty polls that have prefetched such a payload
    worker_set worker;
    int local_rank;
    int records_until_claim;
    enum remote_access access;
    struct peer *peer;
    struct shm_endpoint *shm;
    struct byte_counts *bytes;
    struct copier copier;
    struct copy_trial trial;
    struct list in_blocked; // while the outbox waits for room; otherwise an empty list

    bool must_leave, has_left, other_has_left; // `must_leave`: RECORD_LEAVING awaits room in the inbox
    uint16_t records_reviewed;
    int inbox_records;
    uint64_t review; // the review that `inbox_records` counts towards

    struct sender_area *areas[2]; // those that the lower rank and the higher write, or NULL
    int bounce_count;
    uint8_t
        bounce_buffers[2 * BOUNCE_BUFFERS_PER_RING]; // those that this rank holds, the last one read on top
};

static inline char *bounce_buffer_at(const struct shm_link *link, unsigned bounce)
{
    return link->areas[bounce / BOUNCE_BUFFERS_PER_RING]->bounce_buffers[bounce % BOUNCE_BUFFERS_PER_RING];
}

// How many of the other rank's records this one has read since that claimed its ring, modulo 2^16.
static inline uint16_t link_records_read(const struct shm_link *link)
{
    return (uint16_t)(link->reader.position.slot + link->replies.received);
}

// ---- areas.c

// Returns both directions to the inboxes.
void link_reset(struct shm_link *link);

COLD void link_claim_area(struct shm_link *link);
COLD void link_leave(struct shm_link *link);

// The other rank is dead.
COLD void link_abandon(struct shm_link *link);

// These handle RECORD_RING_CLAIMED and RECORD_LEAVING. Before the latter, the ring is read to its end.
COLD void link_follow_claim(struct shm_link *link, uint32_t number);
COLD void link_follow_leaving(struct shm_link *link);

// Call this after each record from the inbox. It may make an idle pair give its rings up.
void link_count_inbox_record(struct shm_link *link);

// ---- copying.c

enum copying shm_choose_copying(struct peer *peer, struct long_message message);
bool shm_read_remote(struct peer *peer, void *to, uint64_t address, size_t bytes);
bool shm_stream_remote(struct peer *peer, void *to, uint64_t address, size_t bytes);
bool shm_write_remote(struct peer *peer, uint64_t address, const void *from, size_t bytes);
int shm_duplicate_file(struct peer *peer, int file);

// ---- send.c

bool shm_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                  const void *data, size_t bytes);
void shm_push(struct peer *peer);

// For the transport's own records. False if there is no room.
bool link_send_to_inbox(struct shm_link *link, unsigned kind, uint32_t number);

// Makes later polls retry what the link could not send.
void link_await_room(struct shm_link *link);
bool push_blocked_links(struct shm_endpoint *shm);

// ---- receive.c

bool shm_poll(struct source *source);

// The parts of shm_poll, for deaths.c.
void shm_receive_from_inbox(struct shm_endpoint *shm, const struct ring_slot *slot);
bool shm_poll_rings(struct shm_endpoint *shm);
COLD void shm_wake_writers(struct ring *ring);

int64_t shm_receive_now(struct peer *peer, enum packet_kind kind, struct short_header header, void *to,
                        int64_t room);
