#include "rma/revocable.h"

#include "base/clock.h"
#include "base/memory.h"
#include "rma/polling.h"
#include "transport/deaths.h"

// A target may leave MPI after any packet. So each request is short enough to serve in one poll, and all open
// requests together fit its ring.
enum { PART_BYTES = 32 << 10, OPEN_BYTES_MAX = 4 * PART_BYTES };

// Shorter puts tend to come in bursts, whose ordinary packets share one wait for the target.
enum { LONG_BYTES_MIN = 8192 };

static struct revocable_counts *counts_at(struct window_control *control, int rank_in_job)
{
    return (struct revocable_counts *)&control->accessors[job.local_size] + job.local_rank_of[rank_in_job];
}

static bool take(struct revocable_counts *counts, uint64_t number)
{
    return atomic_compare_exchange_strong(&counts->taken, &(uint64_t){number - 1}, number);
}

bool revocable_take(struct window_member *origin)
{
    struct revocable_counts *counts =
        counts_at(origin->window->control, process_rank(member_peer(origin)->process));
    uint64_t number = atomic_load_explicit(&counts->seen, memory_order_relaxed) + 1;
    atomic_store_explicit(&counts->seen, number, memory_order_relaxed);
    return take(counts, number);
}

// ---- Through the kernel

static bool copy_by_kernel(struct window_member *target, const struct plain_access *access)
{
    struct peer *peer = member_peer(target);
    uint64_t address = target->address + (uint64_t)access->offset;
    size_t bytes = (size_t)access->data.bytes;
    atomic_bool *is_copying = &counts_at(target->control, job.rank)->is_copying;
    atomic_store(is_copying, true);
    bool has_copied = !peer->failure && !atomic_load(&target->control->is_closed) &&
                      (access->puts ? peer->transport->write_remote(peer, address, access->data.base, bytes)
                                    : peer->transport->read_remote(peer, access->data.base, address, bytes));
    atomic_store_explicit(is_copying, false, memory_order_release);
    target->outgoing.revocable.is_refused |= !has_copied;
    return has_copied;
}

static bool nobody_copies(void *subject)
{
    struct window *window = subject;
    engine_limit_sleep(MILLISECOND);
    for (int i = 0; i < job.local_size; i++)
        if (atomic_load(&counts_at(window->control, job.local_ranks[i])->is_copying) &&
            !local_rank_is_dead(i))
            return false;
    return true;
}

void revocable_close(struct window *window)
{
    atomic_store(&window->control->is_closed, true);
    engine_wait(&(struct wait){.is_over = nobody_copies, .subject = window});
}

// Once the origin has taken a request, the target will drop its packet. So the origin first checks, by a
// read, that the kernel can reach the memory.
static bool withdraw_oldest(struct window_member *target)
{
    struct revocable_state *revocable = &target->outgoing.revocable;
    struct revocable_counts *counts = counts_at(target->control, job.rank);
    const struct plain_access *access = origin_oldest_revocable(target);
    uint64_t number = revocable->made - revocable->open + 1;
    if (!access || revocable->is_refused || atomic_load(&counts->taken) >= number)
        return false;
    SCOPED char *scratch = access->puts ? allocate((size_t)access->data.bytes) : NULL;
    struct plain_access reading = {false, access->offset,
                                   scratch ? buffer_of_bytes(scratch, access->data.bytes) : access->data};
    if (!copy_by_kernel(target, &reading) || !take(counts, number))
        return false;
    revocable->last_withdrawn = number;
    status error = OK;
    if (access->puts && !copy_by_kernel(target, access) && !atomic_load(&target->control->is_closed))
        error =
            fail(MPI_ERR_RMA_RANGE, "cannot write to the memory of rank %d in %s: it is read-only or gone",
                 target->rank, window_label(target->window));
    origin_end_oldest(target, error);
    return true;
}

// After each withdrawal, more of the following accesses go straight to the kernel: an exponential backoff.
static bool withdraw_all(struct window_member *target)
{
    enum { PAUSE_MAX = 255 };
    struct revocable_state *revocable = &target->outgoing.revocable;
    if (!withdraw_oldest(target))
        return false;
    while (withdraw_oldest(target))
        continue;
    revocable->to_skip = revocable->pause;
    revocable->pause = (int)smaller(4 * revocable->pause + 1, PAUSE_MAX);
    return true;
}

// ---- Watching for replies

static struct list watched = EMPTY_LIST(watched);

static bool poll_watched(struct source *polled);
static bool arm_watched(struct source *armed);
static struct source source = {.poll = poll_watched, .arm = arm_watched};

static struct window_member *target_at(struct list *link)
{
    return container_of(link, struct window_member, outgoing.revocable.link);
}

static void watch(struct window_member *target)
{
    struct revocable_state *revocable = &target->outgoing.revocable;
    if (revocable->link.next)
        return;
    if (list_is_empty(&watched))
        engine_add_source(main_worker, &source);
    list_append(&watched, &revocable->link);
}

void revocable_forget(struct window_member *target)
{
    struct revocable_state *revocable = &target->outgoing.revocable;
    if (!revocable->link.next)
        return;
    list_remove(&revocable->link);
    revocable->link.next = NULL;
    if (list_is_empty(&watched))
        engine_remove_source(&source);
}

// How long to wait for a reply. This must outlast a kernel copy by the target, or two ranks that had both
// fallen back to kernel copies would never return to packets.
static int64_t patience(const struct revocable_state *revocable)
{
    enum { BYTES_PER_NANOSECOND = 10 };
    return (2 + (int64_t)revocable->open) * MICROSECOND + revocable->open_bytes / BYTES_PER_NANOSECOND;
}

static bool look_at(struct window_member *target, int64_t now)
{
    struct revocable_state *revocable = &target->outgoing.revocable;
    if (revocable->open == 0) {
        revocable_forget(target);
    } else if (revocable->oldest_at_look != revocable->made - revocable->open + 1) {
        revocable->oldest_at_look = revocable->made - revocable->open + 1;
        revocable->deadline = now + patience(revocable);
    } else if (now >= revocable->deadline) {
        return withdraw_all(target);
    }
    return false;
}

// Reading the clock in every round would delay the replies.
static bool poll_watched(UNUSED struct source *polled)
{
    enum { ROUNDS_BETWEEN_LOOKS = 32 };
    static unsigned rounds;
    if (++rounds % ROUNDS_BETWEEN_LOOKS && !job.oversubscribed)
        return false;
    int64_t now = clock_now();
    bool moved = false;
    list_each_safely(link, &watched)
        moved |= look_at(target_at(link), now);
    return moved;
}

static bool arm_watched(UNUSED struct source *armed)
{
    bool moved = false;
    list_each(link, &watched)
        moved |= withdraw_all(target_at(link));
    if (moved)
        engine_notify();
    return !moved;
}

// ---- Choosing

static bool may_get_reply_soon(struct window_member *target)
{
    const struct outgoing *outgoing = &target->outgoing;
    struct revocable_state *revocable = &target->outgoing.revocable;
    // Replies come in order, so a request behind an ordinary packet that awaits one could not be withdrawn.
    if (outgoing->asked - outgoing->replied > revocable->open)
        return false;
    if (likely(!revocable->last_withdrawn)) {
        revocable->pause -= revocable->pause > 0;
        return true;
    }
    const struct revocable_counts *counts = counts_at(target->control, job.rank);
    if (atomic_load_explicit(&counts->seen, memory_order_relaxed) < revocable->last_withdrawn ||
        revocable->to_skip-- > 0)
        return false;
    revocable->last_withdrawn = 0;
    return true;
}

// On an oversubscribed host a reply costs a context switch. Only a burst of short gets, which share that
// cost, is then faster by packets.
static bool is_worth_requesting(struct window_member *target, const struct rma_message *message,
                                int64_t bytes)
{
    enum { BURST_MIN = 4 };
    return !job.oversubscribed ||
           (bytes < LONG_BYTES_MIN && !message->request && ++target->outgoing.revocable.burst >= BURST_MIN);
}

struct room_wait {
    const struct revocable_state *revocable;
    uint64_t last; // the wait is over once this request has ended
};

static bool has_ended(void *subject)
{
    const struct room_wait *wait = subject;
    return wait->revocable->made - wait->revocable->open >= wait->last;
}

static void await_request(const struct revocable_state *revocable, uint64_t number)
{
    struct room_wait awaited = {revocable, number};
    engine_wait(&(struct wait){.is_over = has_ended, .subject = &awaited});
}

static void send_request(struct window_member *target, struct rma_message *message)
{
    const struct revocable_state *revocable = &target->outgoing.revocable;
    while (revocable->open_bytes + message->header.bytes > OPEN_BYTES_MAX)
        await_request(revocable, revocable->made - revocable->open + 1);
    message->header.is_revocable = message->header.asks = true;
    origin_send(target, message);
    watch(target);
}

// Narrows `message` to at most `limit` bytes of `whole`, from `start` on.
static void keep_part(struct rma_message *message, const struct plain_access *whole, int64_t start,
                      int64_t limit)
{
    struct buffer part = buffer_of_bytes(whole->data.base + start, smaller(limit, whole->data.bytes - start));
    message->header.offset = whole->offset + start;
    message->header.count = message->header.bytes = part.bytes;
    *(whole->puts ? &message->payload : &message->result) = part;
}

// Returns how many bytes have been copied.
static int64_t request_in_parts(struct window_member *target, struct rma_message part,
                                const struct plain_access *whole)
{
    const struct revocable_state *revocable = &target->outgoing.revocable;
    int64_t done = 0;
    part.request = NULL;
    do {
        keep_part(&part, whole, done, PART_BYTES);
        send_request(target, &part);
        done += part.header.bytes;
    } while (done < whole->data.bytes && !revocable->last_withdrawn);
    await_request(revocable, revocable->made);
    return done;
}

bool revocable_access(struct window_member *target, struct rma_message *message)
{
    struct plain_access whole = plain_access_of(message);
    int64_t bytes = whole.data.bytes, done = 0;
    bool is_passive = epoch_is_passive(message->header.epoch);
    // In an active-target epoch the target will enter MPI anyway, but perhaps not soon if it shares its core.
    bool suits = bytes >= LONG_BYTES_MIN
                     ? is_passive || job.oversubscribed
                     : is_passive && (!whole.puts || origin_expects_flush(target, message));
    if (!suits || target->outgoing.revocable.is_refused || !member_peer(target)->transport->read_remote)
        return false;
    if (is_worth_requesting(target, message, bytes) && may_get_reply_soon(target)) {
        if (bytes <= (whole.puts ? LONG_BYTES_MIN : PART_BYTES)) {
            keep_part(message, &whole, 0, bytes);
            send_request(target, message);
            return true;
        }
        done = request_in_parts(target, *message, &whole);
    } else if (!job.oversubscribed) {
        engine_progress(); // serves other ranks' requests
    }
    keep_part(message, &whole, done, bytes);
    struct plain_access rest = plain_access_of(message);
    if (done < bytes && !copy_by_kernel(target, &rest))
        return false;
    origin_note_copy(target, message);
    return true;
}
