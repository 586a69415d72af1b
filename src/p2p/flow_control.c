// Flow control: a fast sender must not fill the memory of a receiver that is busy with something else.
//
// A sender that has spent its window of credit asks for more, and starts on its next window at once, so a
// receiver that keeps up causes no wait. Past that window, sends are held until the grant comes.
//
//   sender                             receiver
//   window spent   ASK_FOR_CREDIT -->  grants if it has room; else the channel is *refused* for now
//                  <-- GRANT_CREDIT
//                  <-- RECALL_CREDIT   its pool runs low (credit_pool.h)
//   keeps its base RETURN_CREDIT -->   grants to refused channels
//
// The receiver puts off a grant while its unexpected messages are over its limit or its pool is spent, but
// only for as long as waiting can help:
//
//   - It grants at once if a thread is blocked on something that only this sender can bring about.
//   - If the launcher sees the whole job stand still, the receiver depends on the sender by way of other
//     ranks, or of a wildcard. It then raises its limit for good: fourfold if every rank is blocked, and by a
//     step if some poll, since those may be about to do something else.
//   - For dependencies that nobody can see, such as a rank that computes until a file appears, it grants a
//     window now and then regardless: a trickle, which slows as more messages are held.
#include "base/clock.h"
#include "base/memory.h"
#include "engine/blocked.h"
#include "p2p/credit_pool.h"

enum { LIMIT_STEP = 8 << 20, LIMIT_FACTOR = 4, COST_WORTH_A_WARNING = 1 << 30 };

// A receiver that has taken a message within this time is draining its queue, and needs no higher limit.
static const int64_t CONSUMING_TIME = 700 * MILLISECOND;
static const int64_t TRICKLE_DELAY_PER_WINDOW_HELD = 100 * MILLISECOND;
static const int64_t REVIEW_INTERVAL = 20 * MILLISECOND;

// ---- The sender

bool credit_covers(struct channel *channel, int64_t cost)
{
    int64_t credit = channel->peer->credit + channel->parked_credit;
    bool asks = credit < cost && !channel->asked_for_credit;
    if (asks) {
        credit += channel->next_window;
        channel->next_window = 0;
        channel->asked_for_credit = true;
    }
    channel->peer->credit = credit >= cost ? credit : 0;
    channel->parked_credit = credit - channel->peer->credit;
    if (asks)
        channel_tell(channel, (struct control){ASK_FOR_CREDIT, .credit = (int32_t)larger(cost - credit, 0)});
    return credit >= cost;
}

void credit_on_granted(struct channel *channel, int64_t credit)
{
    channel->asked_for_credit = false;
    channel->next_window += credit;
    send_held(channel);
}

// `parked_credit` is not returned: the pending request for credit has already subtracted it.
void credit_on_recalled(struct channel *channel)
{
    channel->peer->credit = smaller(channel->peer->credit, channel->base_window);
    channel->next_window = smaller(channel->next_window, channel->base_window);
    channel_tell(channel, (struct control){.kind = RETURN_CREDIT});
}

// ---- Whether the receiver is blocked on a sender

static bool only_comes_from(const struct channel *channel, struct address from)
{
    const struct comm *comm = from.comm;
    if (from.rank != MPI_ANY_SOURCE && from.use != CONTEXT_COLLECTIVE)
        return group_process(comm->remote, from.rank) == channel->peer->process;
    // A collective waits for every member, whichever rank its receive names.
    int others = comm->peer_count - !comm_is_inter(comm);
    return (from.use == CONTEXT_COLLECTIVE || others == 1) &&
           group_rank_of(comm->remote, channel->peer->process) != MPI_UNDEFINED;
}

// A collective's transfers never have `awaited` set, so any waiting thread counts as waiting for them.
static bool is_blocked_on(const struct channel *channel, const struct transfer *transfer)
{
    bool is_awaited = transfer->address.use == CONTEXT_COLLECTIVE
                          ? channel->matcher->worker->waiting_threads > 0
                          : transfer->request.awaited;
    return is_awaited && only_comes_from(channel, transfer->address);
}

static bool any_is_blocked_on(const struct channel *channel, const struct list *transfers)
{
    list_each(link, transfers)
        if (is_blocked_on(channel, transfer_at(link)))
            return true;
    return false;
}

// Like `flow.expecting_everyone`, for calls that hold all workers. It covers workers that start later too.
static int expecting_on_every_worker;

static bool is_needed(const struct channel *channel)
{
    const struct matcher *matcher = channel->matcher;
    if (expecting_on_every_worker || matcher->flow.expecting_everyone ||
        channel->peer->process == this_process() || any_is_blocked_on(channel, &channel->held) ||
        any_is_blocked_on(channel, &channel->awaiting_data) ||
        any_is_blocked_on(channel, &matcher->posted_for_any_source.entries))
        return true;
    list_each(link, &matcher->flow.probes)
        if (only_comes_from(channel, container_of(link, struct blocked_probe, link)->from))
            return true;
    for (size_t i = 0; i < channel->rendezvous.capacity; i++)
        if (channel->rendezvous.slots[i].value && is_blocked_on(channel, channel->rendezvous.slots[i].value))
            return true;
    list_each(link, &matcher->channels)
        if (any_is_blocked_on(channel, &container_of(link, struct channel, in_all)->posted.entries))
            return true;
    return false;
}

// ---- The receiver

// With a receive posted and nothing unexpected from this sender, its next message will probably match.
static bool has_room(struct channel *channel)
{
    const struct flow_control *flow = &channel->matcher->flow;
    bool is_expected = channel->unexpected_cost == 0 && !queue_is_empty(&channel->posted);
    return is_expected || channel->unexpected_cost + channel->lacking < channel->base_window ||
           (flow->cost < flow->limit && credit_can_promise(channel));
}

static COLD void warn_of_flood(const struct channel *channel)
{
    char name[PEER_NAME_BYTES];
    SCOPED char *warning = format_string(
        "rank %d holds over %d MB of messages from %s that it has not received, and cannot go on "
        "without taking more",
        job.rank, COST_WORTH_A_WARNING >> 20, peer_name(channel->peer, name));
    boot_warn_once(WARNING_FLOOD, warning);
}

static void grant(struct channel *channel)
{
    if (!list_is_empty(&channel->in_those_refused))
        blocked_context.standstills_wanted--;
    list_remove(&channel->in_those_refused);
    list_init(&channel->in_those_refused);
    if (channel->unexpected_cost > COST_WORTH_A_WARNING &&
        channel->unexpected_cost <= COST_WORTH_A_WARNING + 2 * CREDIT_WINDOW)
        warn_of_flood(channel);
    channel_tell(channel, (struct control){GRANT_CREDIT, .credit = (int32_t)credit_promise(channel)});
}

static struct channel *refused_at(const struct list *link)
{
    return container_of(link, struct channel, in_those_refused);
}

static bool has_new_standstill(struct flow_control *flow, enum standstill kind)
{
    unsigned seen = flow->standstills_seen[kind];
    flow->standstills_seen[kind] = blocked_standstills(kind);
    return flow->standstills_seen[kind] != seen;
}

// True if it has raised the limit.
static bool give_way_to_standstill(struct flow_control *flow, int64_t now)
{
    bool is_certain = has_new_standstill(flow, STANDSTILL_CERTAIN);
    bool is_possible =
        has_new_standstill(flow, STANDSTILL_POSSIBLE) && now - flow->consumed_at > CONSUMING_TIME;
    if (is_certain)
        flow->limit = LIMIT_FACTOR * larger(flow->limit, flow->cost);
    else if (is_possible)
        flow->limit = LIMIT_STEP + larger(flow->limit, flow->cost);
    return is_certain || is_possible;
}

static bool review(struct source *source)
{
    struct matcher *matcher = container_of(source, struct matcher, flow.review);
    struct flow_control *flow = &matcher->flow;
    if (list_is_empty(&flow->refused)) {
        engine_remove_source(source);
        flow->is_reviewing = false;
        return false;
    }
    int64_t now = clock_now();
    uint64_t consumed = matcher->worker->traffic.messages_consumed;
    if (flow->consumed_seen != consumed)
        flow->consumed_at = flow->trickled_at = now;
    flow->consumed_seen = consumed;
    if (now - flow->trickled_at > MILLISECOND + flow->cost / CREDIT_WINDOW * TRICKLE_DELAY_PER_WINDOW_HELD) {
        flow->trickled_at = now;
        grant(refused_at(flow->refused.next));
        return true;
    }
    if (!give_way_to_standstill(flow, now) && flow->waits_seen == matcher->worker->waits)
        return false;
    flow->waits_seen = matcher->worker->waits;
    bool granted = false;
    list_each_safely(link, &flow->refused) {
        if (has_room(refused_at(link)) || is_needed(refused_at(link))) {
            grant(refused_at(link));
            granted = true;
        }
    }
    return granted;
}

static bool limit_sleep(UNUSED struct source *source)
{
    engine_limit_sleep(REVIEW_INTERVAL);
    return true;
}

void flow_control_init(struct flow_control *flow)
{
    *flow = (struct flow_control){.limit = LIMIT_STEP, .review = {.poll = review, .arm = limit_sleep}};
    list_init(&flow->refused);
    list_init(&flow->probes);
    list_init(&flow->holders);
}

static void refuse(struct channel *channel)
{
    struct flow_control *flow = &channel->matcher->flow;
    if (list_is_empty(&flow->refused)) {
        has_new_standstill(flow, STANDSTILL_CERTAIN);
        has_new_standstill(flow, STANDSTILL_POSSIBLE);
        flow->trickled_at = clock_now();
    }
    list_append(&flow->refused, &channel->in_those_refused);
    blocked_context.standstills_wanted++;
    if (!flow->is_reviewing)
        engine_add_source(channel->matcher->worker, &flow->review);
    flow->is_reviewing = true;
}

void credit_on_asked(struct channel *channel, int64_t lacking)
{
    channel->lacking = lacking;
    if (has_room(channel) || is_needed(channel))
        grant(channel);
    else if (list_is_empty(&channel->in_those_refused))
        refuse(channel);
}

void credit_reconsider(struct channel *channel)
{
    if (has_room(channel))
        grant(channel);
}

// A grant since the recall has cleared `is_recalled`. The sender holds that new credit, so it stays promised.
void credit_on_returned(struct channel *channel)
{
    if (channel->is_recalled)
        credit_take_back(channel);
    struct list *refused = &channel->matcher->flow.refused;
    while (!list_is_empty(refused) && has_room(refused_at(refused->next)))
        grant(refused_at(refused->next));
}

void p2p_expect_everyone(bool expect)
{
    int change = expect ? 1 : -1;
    if (current_call.workers == EVERY_WORKER) {
        expecting_on_every_worker += change;
        change = 0;
    }
    worker_set held = held_workers();
    each_worker(worker, held) {
        worker->matcher->flow.expecting_everyone += change;
        worker->waits++;
    }
}
