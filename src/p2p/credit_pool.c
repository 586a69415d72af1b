#include "p2p/credit_pool.h"

#include "transport/fabric.h"

enum { RECALLS_AT_ONCE = 2 };

int64_t credit_base_window(process_id process)
{
    int senders = fabric_shares_memory(process) ? job.local_size : job.size;
    return smaller(CREDIT_WINDOW, CREDIT_POOL / 2 / senders);
}

static struct channel *holder_at(const struct list *link)
{
    return container_of(link, struct channel, in_holders);
}

// A recalled holder goes to the back of the list, since it may be computing and slow to return its credit.
static void recall_some(struct flow_control *flow, const struct channel *asker)
{
    for (int i = 0; i < smaller(flow->holder_count, RECALLS_AT_ONCE); i++) {
        struct channel *holder = holder_at(flow->holders.next);
        list_remove(&holder->in_holders);
        list_append(&flow->holders, &holder->in_holders);
        if (holder != asker && !holder->is_recalled) {
            holder->is_recalled = true;
            channel_tell(holder, (struct control){.kind = RECALL_CREDIT});
        }
    }
}

bool credit_can_promise(struct channel *channel)
{
    struct flow_control *flow = &channel->matcher->flow;
    bool has_enough = channel->lacking <= larger(channel->base_window, CREDIT_POOL - flow->promised);
    if (!has_enough)
        recall_some(flow, channel);
    return has_enough;
}

void credit_take_back(struct channel *channel)
{
    struct flow_control *flow = &channel->matcher->flow;
    if (channel->promised) {
        list_remove(&channel->in_holders);
        flow->holder_count--;
    }
    flow->promised -= channel->promised;
    channel->promised = channel->last_grant = 0;
    channel->is_recalled = false;
}

// A sender's window doubles with each grant, so one that sends little takes little. Holders share only half
// the pool, which leaves room for new senders.
int64_t credit_promise(struct channel *channel)
{
    struct flow_control *flow = &channel->matcher->flow;
    int64_t in_use = channel->last_grant;
    credit_take_back(channel);
    int64_t share = CREDIT_POOL / 4 / (flow->holder_count + 1), left = CREDIT_POOL - flow->promised - in_use;
    int64_t wanted = smaller(smaller(2 * larger(in_use, EAGER_BYTES_MAX / 4), share), CREDIT_WINDOW);
    int64_t window = larger(larger(channel->base_window, channel->lacking), smaller(wanted, left));
    channel->last_grant = window > channel->base_window ? window : 0;
    channel->promised = in_use + channel->last_grant;
    if (channel->promised) {
        flow->promised += channel->promised;
        flow->holder_count++;
        list_append(&flow->holders, &channel->in_holders);
    }
    if (flow->promised > CREDIT_POOL - CREDIT_POOL / 4)
        recall_some(flow, channel);
    return window;
}
