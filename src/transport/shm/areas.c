// Claiming and giving up sender areas. A mailbox has only a few, which go to the ranks that send it most.
//
//   the sender                              the receiver
//   takes a free area
//   RECORD_RING_CLAIMED, in the inbox -->   reads that ring from here on
//                    ...                    finds the ring idle while its inbox is busy
//   reads the other's ring to its end  <--  RECORD_LEAVING, in the sender's inbox
//   RECORD_LEAVING, in the inbox       -->  reads the ring to its end
//
// A pair gives up its rings in both directions at once, because they share the reply slots and the bounce
// buffers. Whichever rank lets go of an area last frees it. A sender that is still busy soon claims one
// again.
#include "transport/shm/link.h"

enum { RECORDS_BETWEEN_CLAIMS = 16, RECORDS_PER_REVIEW = 256, HOW_MUCH_BUSIER = 4 };

static struct mailbox *mailbox_of(const struct shm_link *link, int local_rank)
{
    return &link->shm->mailboxes[local_rank];
}

static void write_to_inbox(struct shm_link *link)
{
    link->writer = (struct ring_writer){.ring = &mailbox_of(link, link->local_rank)->inbox, .shared = true};
}

void link_reset(struct shm_link *link)
{
    static struct ring_slot no_reply_slot;
    write_to_inbox(link);
    link->reader = (struct ring_reader){0};
    link->replies = (struct reply_slots){.each = {{&no_reply_slot, 1, false}, {&no_reply_slot, 1, false}}};
    link->areas[0] = link->areas[1] = NULL;
    link->records_reviewed = link->watched_bytes = 0;
    link->bounce_count = 0;
    link->must_leave = link->has_left = link->other_has_left = false;
    link->records_until_claim = RECORDS_BETWEEN_CLAIMS;
}

// ---- Claiming

// The index in `areas` of the area that this rank writes.
static int own_side(const struct shm_link *link)
{
    return job.local_rank > link->local_rank;
}

// Sets up the reply slots and bounce buffers once both rings exist. Each rank gets here before it reads any
// record that uses them.
static void start_sharing(struct shm_link *link)
{
    if (!link->areas[0] || !link->areas[1])
        return;
    for (int side = 0; side < 2; side++)
        link->replies.each[side] =
            (struct reply_state){&link->areas[side]->ring.reply_slot, 1, side == own_side(link)};
    for (; link->bounce_count < BOUNCE_BUFFERS_PER_RING; link->bounce_count++)
        link->bounce_buffers[link->bounce_count] =
            (uint8_t)(own_side(link) * BOUNCE_BUFFERS_PER_RING + link->bounce_count);
}

// RINGS_PER_RANK if none is free.
static uint32_t take_free_area(struct mailbox *mailbox)
{
    for (unsigned taken = mailbox->areas_taken;;) {
        uint32_t number = (uint32_t)__builtin_ctz(~taken);
        if (number >= RINGS_PER_RANK ||
            atomic_compare_exchange_weak(&mailbox->areas_taken, &taken, taken | 1U << number))
            return number;
    }
}

void link_claim_area(struct shm_link *link)
{
    struct mailbox *mailbox = mailbox_of(link, link->local_rank);
    link->records_until_claim = RECORDS_BETWEEN_CLAIMS;
    uint32_t number = link->has_left || link->must_leave ? RINGS_PER_RANK : take_free_area(mailbox);
    if (number >= RINGS_PER_RANK)
        return;
    struct sender_area *area = &mailbox->areas[number];
    area->users = 2;
    if (!link_send_to_inbox(link, RECORD_RING_CLAIMED, number)) {
        mailbox->areas_taken &= ~(1U << number);
        return;
    }
    link->records_until_claim = 0;
    link->writer = (struct ring_writer){.ring = &area->ring};
    link->areas[own_side(link)] = area;
    start_sharing(link);
}

void link_follow_claim(struct shm_link *link, uint32_t number)
{
    struct sender_area *area = &mailbox_of(link, job.local_rank)->areas[number];
    link->reader.ring = &area->ring;
    link->areas[!own_side(link)] = area;
    link->shm->ringed_links[link->shm->ringed_count++] = link;
    start_sharing(link);
}

// ---- Leaving

static void let_go(struct mailbox *mailbox, struct sender_area *area)
{
    if (!area || --area->users > 0)
        return;
    memset(&area->ring, 0, offsetof(struct ring, data));
    mailbox->areas_taken &= ~(1U << (area - mailbox->areas));
}

static void finish_leaving(struct shm_link *link)
{
    if (!link->has_left || !link->other_has_left)
        return;
    let_go(mailbox_of(link, link->local_rank), link->areas[own_side(link)]);
    let_go(mailbox_of(link, job.local_rank), link->areas[!own_side(link)]);
    link_reset(link);
}

void link_leave(struct shm_link *link)
{
    link->must_leave = !link_send_to_inbox(link, RECORD_LEAVING, 0);
    if (link->must_leave) {
        link_await_room(link);
        return;
    }
    write_to_inbox(link);
    link->has_left = true;
    finish_leaving(link);
}

static void stop_polling(struct shm_link *link)
{
    struct shm_endpoint *shm = link->shm;
    for (int i = 0; i < shm->ringed_count; i++)
        if (shm->ringed_links[i] == link)
            shm->ringed_links[i] = shm->ringed_links[--shm->ringed_count];
}

void link_abandon(struct shm_link *link)
{
    struct sender_area *area = link->areas[!own_side(link)];
    stop_polling(link);
    list_remove(&link->in_blocked);
    list_init(&link->in_blocked);
    if (area)
        area->users = 1;
    let_go(mailbox_of(link, job.local_rank), area);
    link_reset(link);
}

void link_follow_leaving(struct shm_link *link)
{
    stop_polling(link);
    link->other_has_left = true;
    if (link->has_left)
        finish_leaving(link);
    else
        link_leave(link);
}

// If all areas are taken, the idlest pair gives its up for a much busier sender in the inbox. The count of
// records wraps, so a very busy ring may pass for idle; its sender then claims one again.
static COLD void review_rings(struct shm_endpoint *shm)
{
    struct shm_link *idlest = NULL;
    int fewest = shm->busiest / HOW_MUCH_BUSIER;
    for (int i = 0; i < shm->ringed_count; i++) {
        struct shm_link *link = shm->ringed_links[i];
        uint16_t records = (uint16_t)(link_records_read(link) - link->records_reviewed);
        link->records_reviewed = link_records_read(link);
        if (records < fewest && !link->has_left && !link->must_leave) {
            fewest = records;
            idlest = link;
        }
    }
    shm->busiest = 0;
    if (idlest && shm->ringed_count == RINGS_PER_RANK)
        link_leave(idlest);
}

void link_count_inbox_record(struct shm_link *link)
{
    struct shm_endpoint *shm = link->shm;
    uint64_t review = shm->inbox_records / RECORDS_PER_REVIEW;
    link->inbox_records = link->review == review ? link->inbox_records + 1 : 1;
    link->review = review;
    shm->busiest = (int)larger(shm->busiest, link->inbox_records);
    if (++shm->inbox_records % RECORDS_PER_REVIEW == 0)
        review_rings(shm);
}
