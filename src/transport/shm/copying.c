// Who copies a long message between two ranks of a host, and the copies that the kernel makes.
#include "base/clock.h"
#include "base/memory.h"
#include "boot/cache_size.h"
#include "transport/shm/huge_pages.h"
#include "transport/shm/link.h"

static bool outgrows_caches(int64_t bytes_per_rank)
{
    return bytes_per_rank > boot_cache_bytes() / 4 * 3 / job.local_size;
}

// The kernel's copy leaves the sender's buffer in the other core's cache. When the program next writes it,
// each line has to be taken back, which between dies costs five times the copy itself.
static bool stays_in_caches(int64_t bytes)
{
    return !outgrows_caches(2 * bytes);
}

bool shm_is_quick_to_reach(const void *base, int64_t bytes)
{
    return huge_pages_carry(base, bytes) && !stays_in_caches(bytes);
}

// A sender that has gone back to its computing is waited for only as long as that could pay.
static bool is_worth_waiting(struct long_message message, int64_t saving)
{
    const int64_t longest_wait = 200 * MICROSECOND;
    return !message.attended &&
           message.waited < smaller(MICROSECOND + saving * message.bytes / COST_BYTES, longest_wait);
}

// Through the ring, both ranks copy at once, and in an exchange each copies twice. The kernel copies once,
// but first pins the pages. Which is faster depends on the pages, the size and where the cores are, so each
// is timed: only the receiver's own copying, which holds no waiting and is therefore steady. Now and then the
// loser is tried again.
static enum copying choose_by_timing(struct shm_link *link, struct long_message message)
{
    enum { USES_PER_TRIAL = 24, FIRST_TRIALS = 4 };
    struct copy_costs *costs = &link->costs;
    int32_t *read_cost = &costs->read[message.quick_to_read];
    bool halves =
        message.quick_to_read && message.quick_to_write && remote_is_allowed(link->local_rank, &link->access);
    // The kernel's copy also costs the sender, whose buffer it takes out of that core's cache.
    int64_t by_ring = (int64_t)costs->ring * (message.both_ways ? 2 : 1),
            by_kernel = *read_cost * INT64_C(3) / (halves ? 4 : 2);
    int64_t ratio = smaller(larger(by_ring, by_kernel) / larger(1, smaller(by_ring, by_kernel)), 8);
    bool is_trial = costs->uses < FIRST_TRIALS || costs->uses >= FIRST_TRIALS + USES_PER_TRIAL * ratio;
    bool takes_ring = costs->uses < FIRST_TRIALS ? costs->uses % 2 == 0 : (by_ring <= by_kernel) != is_trial;
    if ((takes_ring || halves) && is_worth_waiting(message, larger(*read_cost - by_ring, 0)))
        return UNDECIDED;
    costs->uses = is_trial && costs->uses >= FIRST_TRIALS ? FIRST_TRIALS : costs->uses + 1;
    if (message.attended && takes_ring) {
        link->timed.ring = &costs->ring;
        link->timed.bytes = message.bytes;
        return SENDER_SENDS;
    }
    link->timed.read = read_cost;
    return message.attended && halves ? EACH_COPIES_HALF : RECEIVER_READS;
}

enum copying shm_choose_copying(struct peer *peer, struct long_message message)
{
    const int64_t saving_in_caches = 50 * MICROSECOND; // for COST_BYTES
    struct shm_link *link = peer->link;
    message.attended |=
        atomic_load_explicit(&link->shm->mailboxes[link->local_rank].attending, memory_order_relaxed);
    if (message.batch_bytes)
        return HAS_STREAMING_STORES && job.oversubscribed && outgrows_caches(message.batch_bytes)
                   ? RECEIVER_STREAMS
                   : RECEIVER_READS;
    if (!stays_in_caches(message.bytes))
        return job.oversubscribed ? RECEIVER_READS : choose_by_timing(link, message);
    if (!job.oversubscribed && is_worth_waiting(message, saving_in_caches))
        return UNDECIDED;
    return message.attended ? SENDER_SENDS : RECEIVER_READS;
}

bool shm_read_remote(struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    struct shm_link *link = peer->link;
    engine_note_long_copy();
    int64_t start = link->timed.read ? clock_now() : 0;
    bool copied = remote_read(link->local_rank, &link->access, to, address, bytes);
    if (link->timed.read)
        cost_note(link->timed.read, copied ? clock_now() - start : SECOND, (int64_t)bytes);
    link->timed.read = NULL;
    return copied;
}

// The kernel's copy has no such stores, so it goes to a buffer that stays in this core's cache.
bool shm_stream_remote(struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    enum { STAGING_BYTES = 128 << 10 };
    SCOPED char *staging = allocate(STAGING_BYTES);
    for (size_t done = 0; done < bytes; done += STAGING_BYTES) {
        int64_t piece = smaller(STAGING_BYTES, (int64_t)(bytes - done));
        if (!shm_read_remote(peer, staging, address + done, (size_t)piece))
            return false;
        struct buffer staged = buffer_of_bytes(staging, piece);
        copy_streaming((char *)to + done, &staged, 0, piece);
    }
    return true;
}

bool shm_write_remote(struct peer *peer, uint64_t address, const void *from, size_t bytes)
{
    struct shm_link *link = peer->link;
    return remote_write(link->local_rank, &link->access, address, from, bytes);
}
