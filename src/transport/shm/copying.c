// Who copies a long message between two ranks of a host, and the copies that the kernel makes.
#include "base/clock.h"
#include "base/memory.h"
#include "boot/cache_size.h"
#include "transport/shm/link.h"

// Whether the ring or the kernel copies faster depends on the pages, on where the cores are, and on what the
// program does with its buffers between messages. So in a dense run of similar messages, the unusual way is
// tried for a period now and then, and kept for as long as its rate is 10% higher.
static void end_period(struct copy_trial *trial, int64_t rate)
{
    enum { DENSE_BYTES_PER_MICROSECOND = 2000, PERIODS_MAX = 64 };
    if (!trial->deviates) {
        // A decaying maximum, since page faults and the other rank's trials only ever slow a period.
        trial->usual_rate = larger(rate, trial->usual_rate - trial->usual_rate / 32);
        trial->deviates = rate >= DENSE_BYTES_PER_MICROSECOND && --trial->periods_until_change < 0;
        trial->periods_until_change = trial->deviates ? PERIODS_MAX : trial->periods_until_change;
    } else if (10 * rate < 11 * trial->usual_rate) {
        trial->deviates = false;
        trial->periods_until_change = trial->pause;
        trial->pause = (int)smaller(4 * trial->pause + 1, PERIODS_MAX);
    } else {
        trial->deviates = --trial->periods_until_change > 0;
        trial->pause = 0;
    }
}

static void count_message(struct copy_trial *trial, struct long_message message)
{
    enum { PERIOD_MESSAGES = 6 };
    const int64_t period_time = 500 * MICROSECOND;
    int64_t now = clock_now(), elapsed = now - trial->period.start;
    if (message.bytes > 2 * trial->message_bytes || 2 * message.bytes < trial->message_bytes ||
        message.quick_to_read != trial->quick_to_read) {
        *trial = (struct copy_trial){message.bytes, message.quick_to_read, .periods_until_change = 1,
                                     .period.start = now};
    } else if (trial->period.messages >= PERIOD_MESSAGES && elapsed >= period_time) {
        end_period(trial, trial->period.bytes * MICROSECOND / elapsed);
        trial->period = (struct period){.start = now};
    }
    trial->period.bytes += message.bytes;
    trial->period.messages++;
}

// A sender that has gone back to its computing is waited for only as long as a copy would take.
static bool is_worth_waiting(struct long_message message)
{
    enum { BYTES_PER_NANOSECOND = 20 };
    return !message.attended &&
           message.waited < smaller(MICROSECOND + message.bytes / BYTES_PER_NANOSECOND, 200 * MICROSECOND);
}

// Through the ring, both ranks copy at once. The kernel copies once, but first pins the pages, and leaves the
// sender's buffer in the other core's cache. When the program next writes it, each line has to be taken back,
// which between dies costs five times the copy itself.
enum copying shm_choose_copying(struct peer *peer, struct long_message message)
{
    struct shm_link *link = peer->link;
    message.attended |=
        atomic_load_explicit(&link->shm->mailboxes[link->local_rank].attending, memory_order_relaxed);
    if (message.among_many)
        return HAS_STREAMING_STORES && job.oversubscribed ? RECEIVER_STREAMS : RECEIVER_READS;
    bool takes_ring = !outgrows_caches(2 * message.bytes) || !message.quick_to_read;
    if (job.oversubscribed)
        return takes_ring && message.attended ? SENDER_SENDS : RECEIVER_READS;
    takes_ring ^= link->trial.deviates;
    bool halves =
        message.quick_to_read && message.quick_to_write && remote_is_allowed(link->local_rank, &link->access);
    if ((takes_ring || halves) && is_worth_waiting(message))
        return UNDECIDED;
    count_message(&link->trial, message);
    return !message.attended ? RECEIVER_READS
           : takes_ring      ? SENDER_SENDS
           : halves          ? EACH_COPIES_HALF
                             : RECEIVER_READS;
}

bool shm_read_remote(struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    struct shm_link *link = peer->link;
    engine_note_long_copy();
    return remote_read(link->local_rank, &link->access, to, address, bytes);
}

// process_vm_readv has no streaming stores, so it fills a small buffer that stays in this core's cache.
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

int shm_duplicate_file(struct peer *peer, int file)
{
    struct shm_link *link = peer->link;
    return remote_duplicate_file(link->local_rank, &link->access, file);
}
