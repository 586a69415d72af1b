#include "rma/offers.h"

#include "base/clock.h"
#include "base/memory.h"
#include "boot/deaths.h"
#include "rma/polling.h"
#include "transport/deaths.h"

// A target may leave MPI after any packet, so each offer is one that it can finish in a single poll, and all
// that are open fit its ring.
enum { PART_BYTES = 32 << 10, OPEN_BYTES_MAX = 4 * PART_BYTES };

// Writes that are shorter come in runs, which can share one wait for their target.
enum { LONG_BYTES_MIN = 8192 };

static struct offer_counts *counts_at(struct window_control *control, int rank_in_job)
{
    return (struct offer_counts *)&control->accessors[job.local_size] + job.local_rank_of[rank_in_job];
}

static bool take(struct offer_counts *counts, uint64_t number)
{
    return atomic_compare_exchange_strong(&counts->taken, &(uint64_t){number - 1}, number);
}

bool offer_take(struct window_member *origin)
{
    struct offer_counts *counts =
        counts_at(origin->window->control, process_rank(member_peer(origin)->process));
    uint64_t number = atomic_load_explicit(&counts->seen, memory_order_relaxed) + 1;
    atomic_store_explicit(&counts->seen, number, memory_order_relaxed);
    return take(counts, number);
}

// ---- Through the kernel

static bool copy_by_kernel(struct window_member *target, const struct plain_access *offer)
{
    struct peer *peer = member_peer(target);
    uint64_t address = target->address + (uint64_t)offer->offset;
    size_t bytes = (size_t)offer->data.bytes;
    atomic_bool *is_copying = &counts_at(target->control, job.rank)->is_copying;
    atomic_store(is_copying, true);
    bool has_copied = !peer->failure && !atomic_load(&target->control->is_closed) &&
                      (offer->puts ? peer->transport->write_remote(peer, address, offer->data.base, bytes)
                                   : peer->transport->read_remote(peer, offer->data.base, address, bytes));
    atomic_store_explicit(is_copying, false, memory_order_release);
    target->outgoing.offers.is_refused |= !has_copied;
    return has_copied;
}

static bool nobody_copies(void *subject)
{
    struct window *window = subject;
    engine_limit_sleep(MILLISECOND);
    for (int i = 0; i < job.local_size; i++)
        if (atomic_load(&counts_at(window->control, job.local_ranks[i])->is_copying) &&
            !deaths_include(deaths_handled, process_in_job(job.id, job.local_ranks[i])))
            return false;
    return true;
}

void offers_close(struct window *window)
{
    atomic_store(&window->control->is_closed, true);
    engine_wait(&(struct wait){.is_over = nobody_copies, .subject = window});
}

// An offer cannot be given back, so it is taken only once the kernel has shown that it can read the memory.
static bool withdraw_oldest(struct window_member *target)
{
    struct offers *offers = &target->outgoing.offers;
    struct offer_counts *counts = counts_at(target->control, job.rank);
    const struct plain_access *offer = origin_oldest_offer(target);
    uint64_t number = offers->made - offers->open + 1;
    if (!offer || offers->is_refused || atomic_load(&counts->taken) >= number)
        return false;
    SCOPED char *scratch = offer->puts ? allocate((size_t)offer->data.bytes) : NULL;
    struct plain_access reading = {false, offer->offset,
                                   scratch ? buffer_of_bytes(scratch, offer->data.bytes) : offer->data};
    if (!copy_by_kernel(target, &reading) || !take(counts, number))
        return false;
    offers->last_withdrawn = number;
    status error = OK;
    if (offer->puts && !copy_by_kernel(target, offer) && !atomic_load(&target->control->is_closed))
        error =
            fail(MPI_ERR_RMA_RANGE, "cannot write to the memory of rank %d in %s: it is read-only or gone",
                 target->rank, window_label(target->window));
    origin_end_oldest(target, error);
    return true;
}

// Each time that offers have to be withdrawn, more of the following accesses go straight to the kernel.
static bool withdraw_all(struct window_member *target)
{
    enum { PAUSE_MAX = 255 };
    struct offers *offers = &target->outgoing.offers;
    if (!withdraw_oldest(target))
        return false;
    while (withdraw_oldest(target))
        continue;
    offers->to_skip = offers->pause;
    offers->pause = (int)smaller(4 * offers->pause + 1, PAUSE_MAX);
    return true;
}

// ---- Watching for replies

static struct list watched = EMPTY_LIST(watched);

static bool poll_offers(struct source *polled);
static bool arm_offers(struct source *armed);
static struct source source = {.poll = poll_offers, .arm = arm_offers};

static struct window_member *target_at(struct list *link)
{
    return container_of(link, struct window_member, outgoing.offers.link);
}

static void watch(struct window_member *target)
{
    struct offers *offers = &target->outgoing.offers;
    if (offers->link.next)
        return;
    if (list_is_empty(&watched))
        engine_add_source(main_worker, &source);
    list_append(&watched, &offers->link);
}

void offers_forget(struct window_member *target)
{
    struct offers *offers = &target->outgoing.offers;
    if (!offers->link.next)
        return;
    list_remove(&offers->link);
    offers->link.next = NULL;
    if (list_is_empty(&watched))
        engine_remove_source(&source);
}

// How long to wait for a reply. It is longer than a kernel copy by the target takes, or two ranks that had
// both given up on offers would never return to them.
static int64_t patience(const struct offers *offers)
{
    enum { BYTES_PER_NANOSECOND = 10 };
    return (2 + (int64_t)offers->open) * MICROSECOND + offers->open_bytes / BYTES_PER_NANOSECOND;
}

static bool look_at(struct window_member *target, int64_t now)
{
    struct offers *offers = &target->outgoing.offers;
    if (offers->open == 0) {
        offers_forget(target);
    } else if (offers->oldest_at_look != offers->made - offers->open + 1) {
        offers->oldest_at_look = offers->made - offers->open + 1;
        offers->deadline = now + patience(offers);
    } else if (now >= offers->deadline) {
        return withdraw_all(target);
    }
    return false;
}

// Reading the clock in every round would delay the replies.
static bool poll_offers(UNUSED struct source *polled)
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

static bool arm_offers(UNUSED struct source *armed)
{
    bool moved = false;
    list_each(link, &watched)
        moved |= withdraw_all(target_at(link));
    if (moved)
        engine_notify();
    return !moved;
}

// ---- Choosing

static bool may_be_answered_soon(struct window_member *target)
{
    const struct outgoing *outgoing = &target->outgoing;
    struct offers *offers = &target->outgoing.offers;
    // Replies come in order, so an offer behind another kind of packet could not be withdrawn.
    if (outgoing->asked - outgoing->replied > offers->open)
        return false;
    if (likely(!offers->last_withdrawn)) {
        offers->pause -= offers->pause > 0;
        return true;
    }
    const struct offer_counts *counts = counts_at(target->control, job.rank);
    if (atomic_load_explicit(&counts->seen, memory_order_relaxed) < offers->last_withdrawn ||
        offers->to_skip-- > 0)
        return false;
    offers->last_withdrawn = 0;
    return true;
}

// Where ranks share cores, a reply takes a turn of the scheduler, which only a run of short gets repays.
static bool is_worth_offering(struct window_member *target, const struct rma_message *message, int64_t bytes)
{
    enum { RUN_MIN = 4 };
    return !job.oversubscribed ||
           (bytes < LONG_BYTES_MIN && !message->request && ++target->outgoing.offers.run >= RUN_MIN);
}

struct room_wait {
    const struct offers *offers;
    uint64_t last; // the wait is over once this offer has ended
};

static bool has_ended(void *subject)
{
    const struct room_wait *wait = subject;
    return wait->offers->made - wait->offers->open >= wait->last;
}

static void await_offer(const struct offers *offers, uint64_t number)
{
    struct room_wait awaited = {offers, number};
    engine_wait(&(struct wait){.is_over = has_ended, .subject = &awaited});
}

static void send_offer(struct window_member *target, struct rma_message *message)
{
    const struct offers *offers = &target->outgoing.offers;
    while (offers->open_bytes + message->header.bytes > OPEN_BYTES_MAX)
        await_offer(offers, offers->made - offers->open + 1);
    message->header.is_offer = message->header.asks = true;
    origin_send(target, message);
    watch(target);
}

// Leaves the message as the part from `start` on.
static void keep_part(struct rma_message *message, const struct plain_access *whole, int64_t start,
                      int64_t limit)
{
    struct buffer part = buffer_of_bytes(whole->data.base + start, smaller(limit, whole->data.bytes - start));
    message->header.offset = whole->offset + start;
    message->header.count = message->header.bytes = part.bytes;
    *(whole->puts ? &message->payload : &message->result) = part;
}

// Returns how many bytes have been copied.
static int64_t offer_in_parts(struct window_member *target, struct rma_message part,
                              const struct plain_access *whole)
{
    const struct offers *offers = &target->outgoing.offers;
    int64_t done = 0;
    part.request = NULL;
    do {
        keep_part(&part, whole, done, PART_BYTES);
        send_offer(target, &part);
        done += part.header.bytes;
    } while (done < whole->data.bytes && !offers->last_withdrawn);
    await_offer(offers, offers->made);
    return done;
}

bool offers_carry(struct window_member *target, struct rma_message *message)
{
    struct plain_access whole = plain_access_of(message);
    int64_t bytes = whole.data.bytes, done = 0;
    bool is_passive = epoch_is_passive(message->header.epoch);
    // The target of an active epoch will come anyway, but perhaps not soon if it shares its core.
    bool suits = bytes >= LONG_BYTES_MIN
                     ? is_passive || job.oversubscribed
                     : is_passive && (!whole.puts || origin_expects_flush(target, message));
    if (!suits || target->outgoing.offers.is_refused || !member_peer(target)->transport->read_remote)
        return false;
    if (is_worth_offering(target, message, bytes) && may_be_answered_soon(target)) {
        if (bytes <= (whole.puts ? LONG_BYTES_MIN : PART_BYTES)) {
            keep_part(message, &whole, 0, bytes);
            send_offer(target, message);
            return true;
        }
        done = offer_in_parts(target, *message, &whole);
    } else if (!job.oversubscribed) {
        engine_progress(); // for the other ranks' offers
    }
    keep_part(message, &whole, done, bytes);
    struct plain_access rest = plain_access_of(message);
    if (done < bytes && !copy_by_kernel(target, &rest))
        return false;
    origin_note_copy(target, message);
    return true;
}
