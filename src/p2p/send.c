// Starting a send. Up to the eager limit of p2p.h, the data goes with the envelope; a longer or synchronous
// message takes a rendezvous (rendezvous.c).
#include "boot/cache_size.h"
#include "device/device.h"
#include "p2p/channel.h"

enum { SHORT_BYTES_MAX = 256 }; // noncontiguous data up to this is packed on the stack

enum { AT_ONCE_BYTES_MAX = 32 << 10 }; // longer data leaves in pieces

static ALWAYS_INLINE bool send_bytes_now(const void *data, int64_t bytes, struct address to,
                                         const struct signature *signature)
{
    struct peer *peer = to.comm->peers[to.rank];
    if (unlikely(!peer || peer->credit < cost_of_message(bytes)))
        return false;
    struct envelope envelope = envelope_for(to, signature);
    if (unlikely(!peer_send_now(peer, PACKET_EAGER, &envelope, envelope_bytes(to.use), data, (size_t)bytes)))
        return false;
    peer->credit -= cost_of_message(bytes);
    return true;
}

static NOINLINE bool send_noncontiguous_now(const struct buffer *data, struct address to,
                                            const struct signature *signature)
{
    char packed[SHORT_BYTES_MAX];
    if (data->bytes > SHORT_BYTES_MAX)
        return false;
    buffer_read(data, 0, packed, data->bytes);
    return send_bytes_now(packed, data->bytes, to, signature);
}

static ALWAYS_INLINE bool send_now(const struct buffer *data, struct address to,
                                   const struct signature *signature)
{
    if (unlikely(data->layout))
        return send_noncontiguous_now(data, to, signature);
    return data->bytes <= AT_ONCE_BYTES_MAX && send_bytes_now(data->base, data->bytes, to, signature);
}

bool p2p_send_now(const struct buffer *data, struct address to, const struct signature *signature)
{
    return send_now(data, to, signature);
}

static void on_desc_sent(struct send_descriptor *desc, status result)
{
    request_complete(&container_of(desc, struct transfer, desc)->request, result);
}

bool channel_is_receiving(const struct channel *channel)
{
    const struct receive_stream *incoming = &channel->peer->incoming;
    return !queue_is_empty(&channel->posted) || !list_is_empty(&channel->awaiting_data) ||
           !list_is_empty(&channel->matcher->undecided) || incoming->received < incoming->expected;
}

void send_payload(struct transfer *send, int64_t bytes)
{
    send->stage = STAGE_UNDER_WAY;
    send->desc.payload = send->buffer;
    send->desc.payload.bytes = bytes;
    send->desc.is_both_ways = channel_is_receiving(send->channel);
    send->desc.done = on_desc_sent;
    peer_send(send->channel->peer, &send->desc);
}

// The eager protocol's two copies cost too much where the data of many senders outgrows the caches, and
// between devices, so the limit is lower there.
static int64_t eager_limit(const struct transfer *send)
{
    const struct transport *transport = send->channel->peer->transport;
    if (send->mode & SEND_AMONG_MANY && !send->buffer.layout)
        return AT_ONCE_BYTES_MAX;
    if (transport->is_local && buffer_is_on_device(&send->buffer))
        return EAGER_BYTES_MAX;
    return larger(EAGER_BYTES_MAX, transport->eager_bytes);
}

static bool needs_rendezvous(const struct transfer *send)
{
    return send->mode & SEND_SYNCHRONOUS || send->buffer.bytes > eager_limit(send);
}

// Deducts the send's cost from the credit. False if there is too little, and the send must be held.
static bool charge(const struct transfer *send)
{
    struct peer *peer = send->channel->peer;
    int64_t bytes = send->buffer.bytes;
    int64_t cost = cost_of_message(needs_rendezvous(send) ? (int64_t)sizeof(struct kept_rts) +
                                                                (bytes <= RTS_PAYLOAD_MAX ? bytes : 0)
                                                          : bytes);
    if (unlikely(peer->credit < cost) && !credit_covers(send->channel, cost))
        return false;
    peer->credit -= cost;
    return true;
}

static void launch(struct transfer *send)
{
    if (needs_rendezvous(send)) {
        rendezvous_start(send);
        return;
    }
    struct envelope envelope = envelope_for(send->address, &send->signature);
    desc_set_header(&send->desc, PACKET_EAGER, &envelope, envelope_bytes(envelope.context));
    send_payload(send, send->buffer.bytes);
}

void p2p_start_send(struct transfer *send, unsigned mode)
{
    struct channel *channel = channel_of(comm_peer(send->address.comm, send->address.rank));
    if (unlikely(mode & SEND_AMONG_MANY) &&
        (send->buffer.bytes <= AT_ONCE_BYTES_MAX || !channel->peer->transport->is_local ||
         !outgrows_caches(send->buffer.bytes * send->address.comm->peer_count)))
        mode &= ~(unsigned)SEND_AMONG_MANY;
    send->channel = channel;
    send->mode = (uint8_t)mode;
    send->stage = STAGE_UNDER_WAY;
    status refusal = send->address.comm->refusal;
    if (unlikely(refusal | channel->peer->failure)) {
        request_complete(&send->request, refusal ? refusal : channel->peer->failure);
    } else if (list_is_empty(&channel->held) && charge(send)) {
        launch(send);
    } else {
        send->stage = STAGE_HELD;
        list_append(&channel->held, &send->entry.link);
        channel->matcher->held_sends++;
    }
}

static struct transfer *unhold(struct transfer *send)
{
    list_remove(&send->entry.link);
    send->channel->matcher->held_sends--;
    send->stage = STAGE_UNDER_WAY;
    return send;
}

void send_held(struct channel *channel)
{
    while (!list_is_empty(&channel->held) && charge(transfer_at(channel->held.next)))
        launch(unhold(transfer_at(channel->held.next)));
}

void send_fail_held(struct channel *channel)
{
    while (!list_is_empty(&channel->held))
        request_complete(&unhold(transfer_at(channel->held.next))->request, channel->peer->failure);
}

bool p2p_is_held(const struct transfer *send)
{
    return send->stage == STAGE_HELD;
}

void p2p_cancel_send(struct transfer *send)
{
    if (send->request.done)
        return;
    if (send->stage == STAGE_HELD) {
        unhold(send)->request.status.cancelled = !send->address.comm->refusal;
        request_complete(&send->request, send->address.comm->refusal);
        engine_notify();
    } else if (send->stage == STAGE_AWAITS_CTS) {
        channel_tell(send->channel, (struct control){.kind = CANCEL_RTS, .rts_number = send->order});
    }
}

static NOINLINE status send_and_wait(const struct buffer *data, struct address to, unsigned mode)
{
    struct transfer send;
    transfer_init(&send, &send_type, data, to);
    buffer_retain(data);
    p2p_start_send(&send, mode | SEND_ATTENDED);
    status result = request_wait(&send.request);
    buffer_release(data);
    return result;
}

status p2p_send(const struct buffer *data, struct address to, unsigned mode)
{
    if (mode == SEND_STANDARD && send_now(data, to, NULL))
        return OK;
    return send_and_wait(data, to, mode);
}
