#include "rma/lock.h"

#include "engine/blocked.h"
#include "rma/origin.h"
#include "rma/target.h"
#include "transport/shm/doorbell.h"

const char *lock_wanted(bool exclusive)
{
    return exclusive ? "for an exclusive lock on" : "for a shared lock on";
}

static void note_holder(struct window_control *control, bool exclusive, int rank)
{
    if (exclusive)
        atomic_store_explicit(&control->exclusive_holder, rank + 1, memory_order_relaxed);
}

static void release(const struct window *window, struct window_control *control, bool exclusive)
{
    note_holder(control, exclusive, -1);
    if (!ticket_release(&control->lock, exclusive))
        return;
    engine_notify();
    if (window->local_count == 1 || !doorbell_anyone_sleeps())
        return;
    for (int i = 0; i < window->local_count; i++) {
        int rank = process_rank(group_process(window->comm->group, window->local_members[i]));
        if (rank != job.rank)
            doorbell_ring(job.local_rank_of[rank]);
    }
}

// ---- At the origin

struct lock_wait {
    const struct window_member *target;
    struct lock_ticket ticket;
};

static bool is_granted(void *subject)
{
    const struct lock_wait *wait = subject;
    return ticket_is_granted(&wait->target->control->lock, wait->ticket) ||
           wait->target->window->comm->failure;
}

static void describe_obstacle(const struct window *window, struct window_control *control,
                              struct lock_ticket ticket, FILE *out)
{
    int holder = atomic_load(&control->exclusive_holder) - 1;
    if (holder >= 0)
        fprintf(out, "held by rank %d, ", holder);
    else
        fputs(ticket.exclusive ? "held shared, " : "behind a request for an exclusive one, ", out);
    fputs(window_label(window), out);
}

static void describe_wait(void *subject, FILE *out)
{
    const struct lock_wait *wait = subject;
    const struct window_member *target = wait->target;

    fprintf(out, "%s rank %d, ", lock_wanted(wait->ticket.exclusive), target->rank);
    describe_obstacle(target->window, target->control, wait->ticket, out);
}

// The target of the last lock that was requested without waiting for the grant; NULL once it is unlocked.
static struct window_member *unawaited;

uint64_t packets_beside_origins;

// Counts the packets that the program has caused, other than its window packets to this target.
static uint64_t other_packets(const struct window_member *target)
{
    return main_worker->traffic.packets_sent - packets_beside_origins - target->outgoing.packets;
}

// The standard lets MPI_Win_lock return before a remote lock is held, and that saves a round trip. But some
// programs use the lock as a mutex, or tell others that they have it. So this waits, unless the last epoch on
// the target was brief: it had accesses, and nothing else was sent during it.
static status take_remote(struct window_member *target, bool exclusive, bool may_return_early)
{
    origin_ask_for_lock(target, exclusive);
    bool waits = !may_return_early || !target->locks_briefly;
    if (waits)
        origin_confirm(target);
    target->packets_at_lock = target->outgoing.packets;
    target->others_at_lock = other_packets(target);
    if (waits)
        return origin_await(target, lock_wanted(exclusive));
    unawaited = target;
    return OK;
}

static status release_remote(struct window_member *target)
{
    target->locks_briefly =
        target->outgoing.packets > target->packets_at_lock && other_packets(target) == target->others_at_lock;
    if (unawaited == target)
        unawaited = NULL;
    origin_signal(target, RMA_UNLOCK, EPOCH_NONE);
    return origin_await(target, "to unlock");
}

status lock_take(struct window_member *target, bool exclusive, bool may_return_early)
{
    // Programs avoid deadlock by the order in which they take locks, so the previous lock must be granted
    // first. With threads there is no one previous lock, so every call waits for its own.
    if (blocked_context.threads_may_call)
        may_return_early = false;
    else if (unawaited)
        origin_await_grant(unawaited);
    if (!target->control)
        return take_remote(target, exclusive, may_return_early);
    struct lock_wait wait = {target, ticket_take(&target->control->lock, exclusive)};
    if (!is_granted(&wait))
        engine_wait(&(struct wait){.is_over = is_granted, .describe = describe_wait, .subject = &wait});
    note_holder(target->control, exclusive, target->window->comm->rank);
    return target->window->comm->failure;
}

void lock_forget(struct window_member *member)
{
    if (unawaited == member)
        unawaited = NULL;
    list_remove(&member->incoming.link);
    list_init(&member->incoming.link);
}

status lock_release(struct window_member *target, bool exclusive)
{
    if (!target->control)
        return release_remote(target);
    release(target->window, target->control, exclusive);
    return OK;
}

// ---- At the target

static bool grant_what_is_due(UNUSED struct source *polled);

// Remote origins that wait for a lock. Local members unlock without a packet, so the queue is polled.
static struct list queued = EMPTY_LIST(queued);
static struct source source = {.poll = grant_what_is_due};
static bool is_polled;

static bool grant_if_due(struct window_member *origin)
{
    struct incoming *incoming = &origin->incoming;
    if (!ticket_is_granted(&origin->window->control->lock, incoming->ticket))
        return false;
    list_remove(&incoming->link);
    list_init(&incoming->link);
    incoming->lock = incoming->ticket.exclusive ? EPOCH_EXCLUSIVE : EPOCH_SHARED;
    note_holder(origin->window->control, incoming->ticket.exclusive, origin->rank);
    if (member_peer(origin)->failure)
        unlock_for_origin(origin);
    else
        target_serve_backlog(origin);
    return true;
}

static bool grant_what_is_due(UNUSED struct source *polled)
{
    bool granted = false;
    list_each_safely(link, &queued)
        granted |= grant_if_due(container_of(link, struct window_member, incoming.link));
    if (list_is_empty(&queued)) {
        engine_remove_source(&source);
        is_polled = false;
    }
    return granted;
}

// For hang reports. A remote origin cannot see who holds the lock, so the target reports that.
static void list_contested_locks(FILE *out)
{
    list_each(link, &queued) {
        const struct window_member *origin = container_of(link, struct window_member, incoming.link);
        fprintf(out, "keeps rank %d waiting for its lock, ", origin->rank);
        describe_obstacle(origin->window, origin->window->control, origin->incoming.ticket, out);
        fputc('\n', out);
    }
}

void lock_for_origin(struct window_member *origin, bool exclusive)
{
    struct incoming *incoming = &origin->incoming;
    if (incoming->lock != EPOCH_NONE || lock_keeps_waiting(origin))
        return;
    incoming->ticket = ticket_take(&origin->window->control->lock, exclusive);
    if (grant_if_due(origin))
        return;
    list_append(&queued, &incoming->link);
    static struct backlog backlog = {.describe = list_contested_locks};
    blocked_add_backlog(&backlog);
    if (!is_polled)
        engine_add_source(main_worker, &source);
    is_polled = true;
}

void unlock_for_origin(struct window_member *origin)
{
    if (origin->incoming.lock != EPOCH_NONE)
        release(origin->window, origin->window->control, origin->incoming.lock == EPOCH_EXCLUSIVE);
    origin->incoming.lock = EPOCH_NONE;
}
