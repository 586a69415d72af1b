// Creation of channels and matchers, control packets, and the final flush.
#include "p2p/channel.h"

#include "base/memory.h"
#include "device/sharing.h"
#include "p2p/buffered.h"
#include "p2p/credit_pool.h"
#include "p2p/explain.h"

struct channel *channel_new(struct peer *peer)
{
    struct channel *channel = allocate_apart(sizeof *channel);
    channel->peer = peer;
    channel->matcher = peer->endpoint->worker->matcher;
    peer->credit = channel->next_window = channel->base_window = credit_base_window(peer->process);
    queue_init(&channel->posted);
    queue_init(&channel->unexpected);
    list_init(&channel->held);
    list_init(&channel->awaiting_data);
    list_init(&channel->in_those_refused);
    list_append(&channel->matcher->channels, &channel->in_all);
    peer->channel = channel;
    return channel;
}

// Messages that arrived whole can still be received.
void p2p_on_peer_failed(struct peer *peer)
{
    if (!peer->channel)
        return;
    credit_take_back(peer->channel);
    send_fail_held(peer->channel);
    rendezvous_fail(peer->channel);
    receive_fail_posted(peer->channel);
}

void on_control(struct peer *from, const struct packet *packet)
{
    const struct control *control = packet->header;
    struct channel *channel = channel_of(from);
    switch (control->kind) {
    case ASK_FOR_CREDIT: credit_on_asked(channel, control->credit); break;
    case GRANT_CREDIT: credit_on_granted(channel, control->credit); break;
    case RECALL_CREDIT: credit_on_recalled(channel); break;
    case RETURN_CREDIT: credit_on_returned(channel); break;
    case CANCEL_RTS: rendezvous_cancel(channel, control->rts_number); break;
    }
}

void p2p_start_worker(struct worker *worker)
{
    struct matcher *matcher = worker->matcher = allocate_apart(sizeof *matcher);
    matcher->worker = worker;
    queue_init(&matcher->posted_for_any_source);
    list_init(&matcher->channels);
    list_init(&matcher->channels_with_unexpected);
    list_init(&matcher->undecided);
    matcher->deciding = (struct task){.run = rendezvous_decide, .worker = worker, .on_any_thread = true};
    flow_control_init(&matcher->flow);
}

void p2p_start(void)
{
    p2p_start_worker(main_worker);
    p2p_explain_start();
}

static bool is_flushed(UNUSED void *subject)
{
    each_worker(worker, workers_in_use)
        if (worker->traffic.packets_unsent > 0 || worker->matcher->held_sends > 0)
            return false;
    return !buffered_oldest();
}

static void describe_flush(UNUSED void *subject, FILE *out)
{
    if (buffered_oldest())
        p2p_describe_address(buffered_oldest()->address, "with a buffered message to", out);
    else
        fputs("with messages that have yet to leave", out);
}

void p2p_flush(void)
{
    engine_wait(&(struct wait){.is_over = is_flushed, .describe = describe_flush});
    device_unmap_idle(INT64_MAX); // no later wait would end the mappings, which hold other ranks' memory
}
