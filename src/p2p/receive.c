// Matching: a receive that looks for its message, and a message that looks for its receive.
#include "comm/failure.h"
#include "p2p/channel.h"
#include "p2p/interrupt.h"
#include "p2p/pull.h"

#include <inttypes.h>

// ---- Completing

static COLD void note_truncation(struct transfer *receive, int64_t bytes)
{
    struct message_status *message = &receive->request.status;
    char name[PEER_NAME_BYTES], label[COMM_LABEL_BYTES];
    message->bytes = receive->buffer.bytes;
    receive->request.error =
        fail(MPI_ERR_TRUNCATE,
             "message truncated: %s sent %" PRId64 " bytes with tag %d on %s, but the buffer holds %" PRId64,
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
    message->bytes = bytes;
    if (unlikely(bytes > receive->buffer.bytes))
        note_truncation(receive, bytes);
}

void receive_complete(void *receive, status result)
{
    struct request *request = receive;
    request_complete(request, result ? result : request->error);
}

void receive_unexpected(struct transfer *receive, struct channel *channel, struct unexpected *message)
{
    if (context_is_collective(message->entry.context))
        memcpy(&receive->signature, message->rest, sizeof receive->signature);
    note_match(receive, channel, message->entry.source, message->entry.tag, unexpected_bytes(message));
    if (message->is_rts) {
        const struct kept_rts *kept = unexpected_rts(message);
        rendezvous_accept(receive, &kept->rts, kept->number, message->bytes ? kept->data : NULL);
    } else if (message != channel->arriving) {
        buffer_write(&receive->buffer, 0, unexpected_payload(message), receive->request.status.bytes);
        receive_complete(receive, OK);
    } else if (channel->peer->failure) {
        channel->arriving = NULL;
        receive_complete(receive, channel->peer->failure);
    } else {
        channel->matched_receive = receive;
        return;
    }
    unexpected_free(channel, message);
}

// ---- A receive comes

static ALWAYS_INLINE void post(struct transfer *receive, struct matcher *matcher, struct channel *channel)
{
    receive->channel = channel;
    receive->stage = STAGE_POSTED;
    receive->order = matcher->receives_posted++;
    receive->entry.context = address_context(receive->address);
    receive->entry.tag = receive->address.tag;
    matcher->posted_for_any_tag += receive->address.tag == MPI_ANY_TAG;
    queue_append(channel ? &channel->posted : &matcher->posted_for_any_source, &receive->entry);
}

static ALWAYS_INLINE void unpost(struct transfer *receive, struct matcher *matcher)
{
    matcher->posted_for_any_tag -= receive->address.tag == MPI_ANY_TAG;
    queue_remove(receive->channel ? &receive->channel->posted : &matcher->posted_for_any_source,
                 &receive->entry);
    receive->stage = STAGE_UNDER_WAY;
}

static NOINLINE void search_then_post(struct transfer *receive)
{
    struct channel *channel = NULL;
    struct comm *comm = receive->address.comm;
    struct unexpected *message = unlikely(comm->refusal) ? NULL : unexpected_find(receive->address, &channel);
    if (message) {
        unexpected_take(channel, message);
        receive_unexpected(receive, channel, message);
    } else if (comm->refusal || (channel && channel->peer->failure)) {
        receive->stage = STAGE_UNDER_WAY;
        request_complete(&receive->request, comm->refusal ? comm->refusal : channel->peer->failure);
    } else {
        post(receive, comm_matcher(comm), channel);
        if (unlikely(comm->failure) && !channel && comm_has_unacknowledged(comm))
            receive_interrupt_wildcard(receive);
    }
}

static ALWAYS_INLINE void start_receive(struct transfer *receive)
{
    struct address from = receive->address;
    const struct peer *peer = from.rank == MPI_ANY_SOURCE ? NULL : from.comm->peers[from.rank];
    if (likely(peer && peer->channel && queue_is_empty(&peer->channel->unexpected) && !peer->failure))
        post(receive, peer->channel->matcher, peer->channel);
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
    struct worker *worker = comm_worker(from.comm);
    bool attends =
        unlikely(worker->matcher->rendezvous_sends) && p2p_count_rendezvous_of_receive(&receive.request);
    if (attends)
        worker_set_attending(worker, true);
    status result = request_wait(&receive.request);
    if (attends)
        worker_set_attending(worker, false);
    buffer_release(data);
    if (message_status)
        message_status_copy(message_status, &receive.request.status);
    return result;
}

// The fast path: with no unexpected message and no posted receive that could match first, a receive may take
// the peer's next packet straight from the transport. Returns its size, or -1.
static ALWAYS_INLINE int64_t receive_now(const struct buffer *data, struct address from)
{
    struct peer *peer = from.rank >= 0 ? from.comm->peers[from.rank] : NULL;
    const struct channel *channel = peer ? peer->channel : NULL;
    if (!channel || !peer->transport->receive_now || !queue_is_empty(&channel->unexpected) ||
        !queue_is_empty(&channel->posted) || !queue_is_empty(&channel->matcher->posted_for_any_source) ||
        data->layout || from.tag < 0)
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
    static THREAD_LOCAL unsigned blocking_receives;
    if (unlikely(++blocking_receives % SHORTCUTS_IN_A_ROW == 0))
        return serve_others_and_receive(data, from, message_status);
    int64_t bytes = receive_now(data, from);
    if (bytes < 0)
        return post_and_wait(data, from, message_status);
    if (message_status)
        message_status_copy(message_status,
                            &(struct message_status){.source = from.rank, .tag = from.tag, .bytes = bytes});
    return OK;
}

bool p2p_exchange_with_self(const struct buffer *data, const struct buffer *room, struct address both,
                            struct message_status *message_status)
{
    const struct peer *peer = both.comm->peers[both.rank];
    const struct channel *channel = peer && peer->process == this_process() ? peer->channel : NULL;
    if (!channel || both.comm->refusal || data->layout || room->layout || data->bytes > room->bytes ||
        !list_is_empty(&channel->held) || !list_is_empty(&peer->outbox) ||
        !queue_is_empty(&channel->unexpected) || !queue_is_empty(&channel->posted) ||
        !queue_is_empty(&channel->matcher->posted_for_any_source))
        return false;
    buffer_read(data, 0, room->base, data->bytes);
    if (message_status)
        message_status_copy(message_status, &(struct message_status){
                                                .source = both.rank, .tag = both.tag, .bytes = data->bytes});
    return true;
}

void p2p_cancel_receive(struct transfer *receive)
{
    if (receive->request.done || receive->stage != STAGE_POSTED)
        return;
    unpost(receive, comm_matcher(receive->address.comm));
    receive->request.status.cancelled = true;
    request_complete(&receive->request, OK);
    engine_notify();
}

void receive_fail(struct transfer *receive, status failure)
{
    unpost(receive, comm_matcher(receive->address.comm));
    request_complete(&receive->request, failure);
}

void receive_fail_posted(struct channel *channel)
{
    while (!queue_is_empty(&channel->posted))
        receive_fail(transfer_at(channel->posted.entries.next), channel->peer->failure);
}

int64_t p2p_posted_receives(void)
{
    int64_t count = 0;
    worker_set held = held_workers();
    each_worker(worker, held) {
        list_each(link, &worker->matcher->posted_for_any_source.entries)
            count++;
        list_each(each, &worker->matcher->channels)
            list_each(link, &container_of(each, struct channel, in_all)->posted.entries)
                count++;
    }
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
    struct matcher *matcher = channel->matcher;
    struct transfer *receive = older_of(NULL, &channel->posted, envelope->context, envelope->tag);
    receive = older_of(receive, &matcher->posted_for_any_source, envelope->context, envelope->tag);
    if (matcher->posted_for_any_tag > 0) {
        receive = older_of(receive, &channel->posted, envelope->context, MPI_ANY_TAG);
        receive = older_of(receive, &matcher->posted_for_any_source, envelope->context, MPI_ANY_TAG);
    }
    return receive;
}

static ALWAYS_INLINE struct transfer *match(struct channel *channel, const struct envelope *envelope,
                                            int64_t bytes)
{
    struct transfer *receive = transfer_at(channel->posted.entries.next);
    if (unlikely(queue_is_empty(&channel->posted) || receive->entry.context != envelope->context ||
                 receive->entry.tag != envelope->tag ||
                 !queue_is_empty(&channel->matcher->posted_for_any_source))) {
        receive = search_posted(channel, envelope);
        if (!receive)
            return NULL;
        request_resume(&receive->request);
    }
    unpost(receive, channel->matcher);
    if (context_is_collective(envelope->context))
        memcpy(&receive->signature, &envelope->signature, sizeof receive->signature);
    note_match(receive, channel, envelope->source, envelope->tag, bytes);
    return receive;
}

void on_eager(struct peer *from, const struct packet *packet)
{
    struct channel *channel = channel_of(from);
    struct transfer *receive = match(channel, packet->header, packet->bytes);
    if (unlikely(!receive)) {
        unexpected_keep_eager(channel, packet);
    } else if (packet->bytes <= CACHE_LINE && packet->present == packet->bytes && !receive->buffer.layout) {
        copy_short(receive->buffer.base, packet->data, (size_t)receive->request.status.bytes);
        receive_complete(receive, OK);
        from->more_is_awaited = !queue_is_empty(&channel->posted);
    } else {
        peer_receive_into(from, packet, &receive->buffer, receive_complete, receive);
    }
}

static void take_rts(struct channel *channel, const struct rts *rts, uint64_t number, const void *data)
{
    struct transfer *receive = match(channel, &rts->envelope, (int64_t)rts->bytes);
    if (receive)
        rendezvous_accept(receive, rts, number, data);
    else
        unexpected_keep_rts(channel, rts, number, data);
}

static void on_data_dropped(void *subject, status result)
{
    struct channel *channel = subject;
    if (!result)
        take_rts(channel, &channel->passing, channel->rts_received - 1, NULL);
}

// If no receive matches, the data is dropped, and the RTS is matched again or queued only after that. Until
// then the sender is still sending the data, and could not act on a CTS or FIN.
static NOINLINE void take_rts_with_long_data(struct channel *channel, const struct packet *packet,
                                             uint64_t number)
{
    const struct rts *rts = packet->header;
    struct transfer *receive = match(channel, &rts->envelope, (int64_t)rts->bytes);
    if (receive) {
        rendezvous_take_data(receive, number, packet);
        return;
    }
    channel->passing = *rts;
    peer_receive_into(channel->peer, packet, &(struct buffer){0}, on_data_dropped, channel);
}

void on_rts(struct peer *from, const struct packet *packet)
{
    const struct rts *rts = packet->header;
    struct channel *channel = channel_of(from);
    uint64_t number = channel->rts_received++;
    if (rts->brings_data) {
        take_rts_with_long_data(channel, packet, number);
        return;
    }
    if (packet->bytes > 0 && rts->bytes > RTS_PAYLOAD_MAX)
        pull_keep_key(channel, number, packet);
    // A stream may cut the packet anywhere. Partial data is ignored: the sender still has it, and a CTS asks
    // for it.
    take_rts(channel, rts, number,
             rts->bytes > 0 && packet->present == (int64_t)rts->bytes ? packet->data : NULL);
}
