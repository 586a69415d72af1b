// Flow control: a fast sender must not fill the memory of a receiver that is busy with something else.
//
// A sender whose window of credit is spent asks for the next, and begins to use it at once, so a receiver
// that keeps up costs it no wait. It cannot take a further one until it has the answer. The receiver puts off
// its answer while it holds many of the sender's messages and waits for none. It cannot refuse for ever,
// since whatever it does wait for may depend on that sender; but the more it holds, the longer it takes.
#include "base/clock.h"
#include "p2p/channel.h"

enum { FREE_COST_TOTAL = 8 << 20 };
static const int64_t DELAY_PER_WINDOW_HELD = 10 * MILLISECOND;

struct list refused_channels = EMPTY_LIST(refused_channels);
int64_t early_cost_total;
static int expecting_everyone;

static void tell(struct channel *channel, struct control control)
{
    peer_send_copy(channel->peer, PACKET_CONTROL, &control, sizeof control, NULL, 0);
}

// ---- The sender

bool credit_overdraw(struct channel *channel)
{
    if (channel->asked_for_credit)
        return false;
    channel->asked_for_credit = true;
    channel->peer->credit += CREDIT_WINDOW;
    tell(channel, (struct control){.kind = ASK_FOR_CREDIT});
    return true;
}

void credit_on_granted(struct channel *channel)
{
    channel->asked_for_credit = false;
    send_held(channel);
}

// ---- The receiver

static void grant_oldest_refused(struct task *task);
static struct task relenting = {.run = grant_oldest_refused, .on_any_thread = true};

static void grant(struct channel *channel)
{
    list_remove(&channel->in_those_refused);
    list_init(&channel->in_those_refused);
    if (list_is_empty(&refused_channels))
        engine_unqueue(&relenting);
    tell(channel, (struct control){.kind = GRANT_CREDIT});
}

static struct channel *refused_at(const struct list *link)
{
    return container_of(link, struct channel, in_those_refused);
}

static void plan_to_relent(void)
{
    if (!list_is_empty(&refused_channels))
        engine_queue_at(&relenting, clock_now() + early_cost_total / CREDIT_WINDOW * DELAY_PER_WINDOW_HELD);
}

static void grant_oldest_refused(UNUSED struct task *task)
{
    grant(refused_at(refused_channels.next));
    plan_to_relent();
}

static void grant_all(void)
{
    while (!list_is_empty(&refused_channels))
        grant(refused_at(refused_channels.next));
}

static bool has_room(const struct channel *channel)
{
    return channel->early_cost < CREDIT_WINDOW || early_cost_total < FREE_COST_TOTAL;
}

// A collective waits for everyone, whichever rank its own receive names.
static bool is_expected(const struct channel *channel)
{
    if (expecting_everyone || !queue_is_empty(&channel->posted) || !queue_is_empty(&posted_for_any_source))
        return true;
    list_each(each, &all_channels)
        list_each(link, &container_of(each, struct channel, in_all)->posted.entries)
            if (context_is_collective(queue_entry_at(link)->context))
                return true;
    return false;
}

void credit_on_asked(struct channel *channel)
{
    if (has_room(channel) || is_expected(channel)) {
        grant(channel);
    } else if (list_is_empty(&channel->in_those_refused)) {
        list_append(&refused_channels, &channel->in_those_refused);
        plan_to_relent();
    }
}

void credit_reconsider(struct channel *channel)
{
    if (has_room(channel))
        grant(channel);
}

void credit_grant_needed(struct address from)
{
    if (from.rank == MPI_ANY_SOURCE || from.use == CONTEXT_COLLECTIVE) {
        grant_all();
        return;
    }
    struct channel *channel = channel_of(comm_peer(from.comm, from.rank));
    if (!list_is_empty(&channel->in_those_refused))
        grant(channel);
}

void p2p_expect_everyone(bool expect)
{
    expecting_everyone += expect ? 1 : -1;
    if (expect)
        grant_all();
}
