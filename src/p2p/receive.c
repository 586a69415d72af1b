// Matching: a receive that looks for its message, and a message that looks for its receive.
#include "p2p/channel.h"

#include <inttypes.h>

struct queue posted_for_any_source = {.entries = EMPTY_LIST(posted_for_any_source.entries)};
static uint64_t receives_posted;
static int64_t posted_for_any_tag;

// ---- Completing

static COLD status truncation(const struct transfer *receive, int64_t bytes)
{
    const struct message_status *message = &receive->request.status;
    char name[PEER_NAME_BYTES], label[COMM_LABEL_BYTES];
    return fail(MPI_ERR_TRUNCATE,
                "message truncated: %s sent %" PRId64
                " bytes with tag %d on %s, but the buffer holds %" PRId64,
                peer_name(receive->channel->peer, name), bytes, message->tag,
                comm_label(receive->address.comm, label), receive->buffer.bytes);
}

static ALWAYS_INLINE void note_match(struct transfer *receive, struct channel *channel, int source, int tag,
                                     int64_t bytes)
{
    struct message_status *message = &receive->request.status;
    receive->stage = STAGE_UNDER_WAY;
    receive->channel = channel;
    message->source = source;
    message->tag = tag;
    message->bytes = smaller(bytes, receive->buffer.bytes);
    if (unlikely(bytes > receive->buffer.bytes))
        receive->request.error = truncation(receive, bytes);
}

static ALWAYS_INLINE void note_signature(struct transfer *receive, const void *signature)
{
    if (unlikely(receive->insists) && memcmp(&receive->signature, signature, sizeof receive->signature) != 0)
        receive->buffer.bytes = 0;
    memcpy(&receive->signature, signature, sizeof receive->signature);
}

void receive_complete(void *receive, status result)
{
    struct request *request = receive;
    request_complete(request, result ? result : request->error);
}

void receive_early_message(struct transfer *receive, struct channel *channel, struct early_message *message)
{
    if (context_is_collective(message->entry.context))
        note_signature(receive, message->rest);
    note_match(receive, channel, message->entry.source, message->entry.tag, early_bytes(message));
    if (message->is_offer) {
        rendezvous_accept(receive, &early_offer(message)->offer, early_offer(message)->number);
    } else if (message != channel->arriving) {
        buffer_write(&receive->buffer, 0, early_payload(message), receive->request.status.bytes);
        receive_complete(receive, OK);
    } else if (channel->peer->failure) {
        channel->arriving = NULL;
        receive_complete(receive, channel->peer->failure);
    } else {
        channel->claimant = receive;
        return;
    }
    early_free(message);
}

// ---- A receive comes

static struct queue *queue_of(const struct transfer *receive)
{
    return receive->channel ? &receive->channel->posted : &posted_for_any_source;
}

static ALWAYS_INLINE void post(struct transfer *receive, struct channel *channel)
{
    receive->channel = channel;
    receive->stage = STAGE_POSTED;
    receive->order = receives_posted++;
    receive->entry.context = address_context(receive->address);
    receive->entry.tag = receive->address.tag;
    posted_for_any_tag += receive->address.tag == MPI_ANY_TAG;
    queue_append(queue_of(receive), &receive->entry);
    credit_expect(receive->address);
}

static ALWAYS_INLINE void unpost(struct transfer *receive)
{
    posted_for_any_tag -= receive->address.tag == MPI_ANY_TAG;
    queue_remove(queue_of(receive), &receive->entry);
    receive->stage = STAGE_UNDER_WAY;
}

static NOINLINE void search_then_post(struct transfer *receive)
{
    struct channel *channel = NULL;
    struct early_message *message = early_find(receive->address, &channel);
    if (message) {
        early_take(channel, message);
        receive_early_message(receive, channel, message);
    } else if (channel && channel->peer->failure) {
        receive->stage = STAGE_UNDER_WAY;
        request_complete(&receive->request, channel->peer->failure);
    } else {
        post(receive, channel);
    }
}

static ALWAYS_INLINE void start_receive(struct transfer *receive)
{
    struct address from = receive->address;
    const struct peer *peer = from.rank == MPI_ANY_SOURCE ? NULL : from.comm->peers[from.rank];
    if (likely(peer && peer->channel && queue_is_empty(&peer->channel->early) && !peer->failure))
        post(receive, peer->channel);
    else
        search_then_post(receive);
}

void p2p_start_receive(struct transfer *receive)
{
    start_receive(receive);
}

static NOINLINE status post_and_wait(const struct buffer *data, struct address from,
                                     struct message_status *message_status)
{
    struct transfer receive;
    transfer_init(&receive, &receive_type, data, from);
    buffer_retain(data);
    start_receive(&receive);
    status result = request_wait(&receive.request);
    buffer_release(data);
    if (message_status)
        message_status_copy(message_status, &receive.request.status);
    return result;
}

// With no message waiting and no other receive that could be first, the peer's next packet is this one's.
static ALWAYS_INLINE int64_t receive_now(const struct buffer *data, struct address from)
{
    struct peer *peer = from.rank >= 0 ? from.comm->peers[from.rank] : NULL;
    if (!peer || !peer->transport->receive_now || !peer->channel || !queue_is_empty(&peer->channel->early) ||
        !queue_is_empty(&peer->channel->posted) || !queue_is_empty(&posted_for_any_source) || data->layout ||
        from.tag < 0)
        return -1;
    struct short_header header;
    memcpy(&header,
           &(struct envelope){.context = address_context(from), .source = from.rank, .tag = from.tag},
           sizeof header);
    return peer->transport->receive_now(peer, PACKET_EAGER, header, data->base, data->bytes);
}

static NOINLINE status serve_others_and_receive(const struct buffer *data, struct address from,
                                                struct message_status *message_status)
{
    buffer_retain(data);
    engine_progress();
    status result = p2p_receive(data, from, message_status);
    buffer_release(data);
    return result;
}

status p2p_receive(const struct buffer *data, struct address from, struct message_status *message_status)
{
    enum { SHORTCUTS_IN_A_ROW = 64 };
    static unsigned receives;
    if (unlikely(++receives % SHORTCUTS_IN_A_ROW == 0))
        return serve_others_and_receive(data, from, message_status);
    int64_t bytes = receive_now(data, from);
    if (bytes < 0)
        return post_and_wait(data, from, message_status);
    if (message_status)
        message_status_copy(message_status,
                            &(struct message_status){.source = from.rank, .tag = from.tag, .bytes = bytes});
    return OK;
}

void p2p_cancel_receive(struct transfer *receive)
{
    if (receive->request.done || receive->stage != STAGE_POSTED)
        return;
    unpost(receive);
    receive->request.status.cancelled = true;
    request_complete(&receive->request, OK);
    engine_notify();
}

void receive_fail_posted(struct channel *channel)
{
    while (!queue_is_empty(&channel->posted)) {
        struct transfer *receive = transfer_at(channel->posted.entries.next);
        unpost(receive);
        request_complete(&receive->request, channel->peer->failure);
    }
}

int64_t p2p_posted_receives(void)
{
    int64_t count = 0;
    list_each(link, &posted_for_any_source.entries)
        count++;
    list_each(each, &all_channels)
        list_each(link, &container_of(each, struct channel, in_all)->posted.entries)
            count++;
    return count;
}

// ---- A message comes

static struct transfer *older_of(struct transfer *receive, struct queue *queue, uint64_t context, int tag)
{
    struct queue_entry *entry = queue_is_empty(queue) ? NULL : queue_find(queue, context, tag);
    struct transfer *other = entry ? transfer_at(&entry->link) : NULL;
    return !receive || (other && other->order < receive->order) ? other : receive;
}

static NOINLINE struct transfer *search_posted(struct channel *channel, const struct envelope *envelope)
{
    struct transfer *receive = older_of(NULL, &channel->posted, envelope->context, envelope->tag);
    receive = older_of(receive, &posted_for_any_source, envelope->context, envelope->tag);
    if (posted_for_any_tag > 0) {
        receive = older_of(receive, &channel->posted, envelope->context, MPI_ANY_TAG);
        receive = older_of(receive, &posted_for_any_source, envelope->context, MPI_ANY_TAG);
    }
    return receive;
}

static ALWAYS_INLINE struct transfer *match(struct channel *channel, const struct envelope *envelope,
                                            int64_t bytes)
{
    struct transfer *receive = transfer_at(channel->posted.entries.next);
    if (unlikely(queue_is_empty(&channel->posted) || receive->entry.context != envelope->context ||
                 receive->entry.tag != envelope->tag || !queue_is_empty(&posted_for_any_source))) {
        receive = search_posted(channel, envelope);
        if (!receive)
            return NULL;
    }
    unpost(receive);
    if (context_is_collective(envelope->context))
        note_signature(receive, &envelope->signature);
    note_match(receive, channel, envelope->source, envelope->tag, bytes);
    return receive;
}

void on_eager(struct peer *from, const struct packet *packet)
{
    struct channel *channel = channel_of(from);
    struct transfer *receive = match(channel, packet->header, packet->bytes);
    if (unlikely(!receive)) {
        early_keep_eager(channel, packet);
    } else if (packet->bytes <= CACHE_LINE && packet->present == packet->bytes && !receive->buffer.layout) {
        copy_short(receive->buffer.base, packet->data, (size_t)receive->request.status.bytes);
        receive_complete(receive, OK);
        from->more_is_awaited = !queue_is_empty(&channel->posted);
    } else {
        peer_receive_into(from, packet, &receive->buffer, receive_complete, receive);
    }
}

void on_offer(struct peer *from, const struct packet *packet)
{
    const struct offer *offer = packet->header;
    struct channel *channel = channel_of(from);
    uint64_t number = channel->offers_received++;
    struct transfer *receive = match(channel, &offer->envelope, (int64_t)offer->bytes);
    if (receive)
        rendezvous_accept(receive, offer, number);
    else
        early_keep_offer(channel, offer, number);
}
