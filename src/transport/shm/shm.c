// Setting the transport up, and its links.
#include "transport/shm/shm.h"

#include "base/clock.h"
#include "base/memory.h"
#include "engine/engine.h"
#include "transport/shm/huge_pages.h"
#include "transport/shm/link.h"

enum { RECORDS_BEFORE_OWN_RING = 16 };

// Each rank gets here before it reads anything that the other sent after getting here.
void link_start_sharing(struct link *link)
{
    if (link->writer.shared || !link->reader.ring)
        return;
    int side = job.local_rank > link->local_rank;
    link->areas[side] = container_of(link->writer.ring, struct sender_area, ring);
    link->areas[!side] = container_of(link->reader.ring, struct sender_area, ring);
    link->reply_slot = &link->areas[0]->ring.reply_slot;
    link->has_turn = side == 0;
    for (; link->bounce_count < BOUNCE_BUFFERS_PER_RING; link->bounce_count++)
        link->bounce_buffers[link->bounce_count] =
            (uint8_t)(side * BOUNCE_BUFFERS_PER_RING + link->bounce_count);
}

static bool arm(struct source *source)
{
    struct shm_endpoint *shm = container_of(source, struct shm_endpoint, source);
    doorbell_arm(shm->endpoint->worker->self);
    list_each(entry, &shm->blocked_links) {
        struct ring *ring = container_of(entry, struct link, in_blocked)->writer.ring;
        atomic_fetch_or(&ring->sleeping_writers, UINT64_C(1) << job.local_rank % 64);
    }
    return true;
}

static void disarm(UNUSED struct source *source)
{
    doorbell_disarm();
}

// Whether an alltoall's results will have left the caches by its end, and would only push its sources out.
static bool outgrows_caches(int64_t bytes_per_rank)
{
    enum { CACHE_BYTES = 24 << 20 };
    return HAS_STREAMING_STORES && bytes_per_rank > CACHE_BYTES / job.local_size;
}

// Through the ring, both ranks copy at once, and in an exchange each copies twice. The kernel copies once,
// but first pins the pages. Which is faster depends on the pages, the size and where the cores are, so each
// is timed: only the receiver's own copying, which holds no waiting and is therefore steady. Now and then the
// loser is tried again.
static enum copying choose_copying(struct peer *peer, struct long_message message)
{
    enum { USES_PER_TRIAL = 24, FIRST_TRIALS = 4 };
    const int64_t longest_wait = 200 * MICROSECOND;
    struct link *link = peer->link;
    if (job.crowded)
        return outgrows_caches(message.batch_bytes) ? RECEIVER_STREAMS : RECEIVER_READS;
    struct copy_costs *costs = costs_of(link, message.bytes);
    int32_t *read_cost = &costs->read[message.quick_to_read];
    bool halves =
        message.quick_to_read && message.quick_to_write && remote_is_allowed(link->local_rank, &link->access);
    // The kernel's copy also costs the sender, whose buffer it takes out of that core's cache.
    int64_t by_ring = (int64_t)costs->ring * (message.both_ways ? 2 : 1),
            by_kernel = *read_cost * INT64_C(3) / (halves ? 4 : 2);
    int64_t ratio = smaller(larger(by_ring, by_kernel) / larger(1, smaller(by_ring, by_kernel)), 8);
    bool is_trial = costs->uses < FIRST_TRIALS || costs->uses >= FIRST_TRIALS + USES_PER_TRIAL * ratio;
    bool takes_ring = costs->uses < FIRST_TRIALS ? costs->uses % 2 == 0 : (by_ring <= by_kernel) != is_trial;

    // A sender that has gone back to its computing is waited for only as long as that could pay.
    bool attended =
        message.attended ||
        atomic_load_explicit(&link->shm->mailboxes[link->local_rank].attending, memory_order_relaxed);
    int64_t saving = larger(*read_cost - by_ring, 0) * message.bytes / COST_BYTES;
    if (!attended && (takes_ring || halves) && message.waited < smaller(MICROSECOND + saving, longest_wait))
        return UNDECIDED;
    costs->uses = is_trial && costs->uses >= FIRST_TRIALS ? FIRST_TRIALS : costs->uses + 1;
    if (attended && takes_ring) {
        link->timed.ring = &costs->ring;
        link->timed.bytes = message.bytes;
        return SENDER_SENDS;
    }
    link->timed.read = read_cost;
    return attended && halves ? EACH_COPIES_HALF : RECEIVER_READS;
}

static bool read_remote(struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    struct link *link = peer->link;
    engine_note_long_copy();
    int64_t start = link->timed.read ? clock_now() : 0;
    bool copied = remote_read(link->local_rank, &link->access, to, address, bytes);
    if (link->timed.read)
        cost_note(link->timed.read, copied ? clock_now() - start : SECOND, (int64_t)bytes);
    link->timed.read = NULL;
    return copied;
}

// The kernel's copy has no such stores, so it goes to a buffer that stays in this core's cache.
static bool stream_remote(struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    enum { STAGING_BYTES = 128 << 10 };
    SCOPED char *staging = allocate(STAGING_BYTES);
    for (size_t done = 0; done < bytes; done += STAGING_BYTES) {
        int64_t piece = smaller(STAGING_BYTES, (int64_t)(bytes - done));
        if (!read_remote(peer, staging, address + done, (size_t)piece))
            return false;
        struct buffer staged = buffer_of_bytes(staging, piece);
        copy_streaming((char *)to + done, &staged, 0, piece);
    }
    return true;
}

static bool write_remote(struct peer *peer, uint64_t address, const void *from, size_t bytes)
{
    struct link *link = peer->link;
    return remote_write(link->local_rank, &link->access, address, from, bytes);
}

void shm_attach(struct peer *peer)
{
    static const struct transport transport = {.name = "shm",
                                               .send_now = shm_send_now,
                                               .push = shm_push,
                                               .receive_now = shm_receive_now,
                                               .choose_copying = choose_copying,
                                               .is_quick_to_reach = huge_pages_carry,
                                               .read_remote = read_remote,
                                               .stream_remote = stream_remote,
                                               .write_remote = write_remote};
    static struct slot no_reply_slot;
    struct link *link = allocate_apart(sizeof *link);
    link->local_rank = job.local_rank_of[process_rank(peer->process)];
    link->shm = peer->endpoint->shm;
    link->worker = peer->endpoint->worker->self;
    link->bytes = &peer->endpoint->bytes[TRANSPORT_SHM];
    link->writer =
        (struct ring_writer){.ring = &link->shm->mailboxes[link->local_rank].inbox, .shared = true};
    link->reply_slot = &no_reply_slot;
    link->records_until_claim = RECORDS_BEFORE_OWN_RING;
    link->peer = peer;
    list_init(&link->in_blocked);
    peer->transport = &transport;
    peer->link = link;
    link->shm->links[link->local_rank] = link;
}

bool shm_open_endpoint(struct endpoint *endpoint)
{
    if (job.local_size == 1)
        return true;
    struct mailbox *mailboxes = segment_mailboxes((int)(endpoint->worker - workers));
    if (!mailboxes)
        return false;
    struct shm_endpoint *shm = allocate_apart(sizeof *shm + (size_t)job.local_size * sizeof(struct link *));
    shm->source = (struct source){.poll = shm_poll, .arm = arm, .disarm = disarm};
    shm->inbox.ring = &mailboxes[job.local_rank].inbox;
    list_init(&shm->blocked_links);
    shm->endpoint = endpoint;
    shm->mailboxes = mailboxes;
    endpoint->shm = shm;
    endpoint->worker->attending = &mailboxes[job.local_rank].attending;
    engine_add_source(endpoint->worker, &shm->source);
    return true;
}

int shm_worker_limit(int rank)
{
    return local_processes[job.local_rank_of[rank]].worker_limit;
}

status shm_start(int worker_limit)
{
    TRY(segment_start());
    local_processes[job.local_rank].worker_limit = worker_limit;
    if (job.local_size > 1) {
        TRY(doorbell_start());
        remote_start();
    }
    shm_open_endpoint(&main_endpoint);
    return OK;
}
