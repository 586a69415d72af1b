// Unexpected messages: those that came before their receives.
#include "base/memory.h"
#include "p2p/channel.h"

#include <malloc.h>

// Freeing a large block often makes malloc return it to the kernel, and the next one then faults in page by
// page. So the last few are kept.
enum { LARGE_BYTES = 16 << 10 };

static struct unexpected *message_at(const struct queue_entry *entry)
{
    return entry ? container_of(entry, struct unexpected, entry) : NULL;
}

static int64_t cost_of(const struct unexpected *message)
{
    return cost_of_message((message->is_rts ? (int64_t)sizeof(struct kept_rts) : 0) + message->bytes);
}

static struct unexpected_summary summary_of(const struct channel *channel, const struct unexpected *message)
{
    const struct queue_entry *entry = &message->entry;
    struct unexpected_summary summary = {
        channel->peer, entry->context, entry->source, entry->tag, unexpected_bytes(message), {{0}}};
    if (context_is_collective(entry->context))
        memcpy(&summary.signature, message->rest, sizeof summary.signature);
    return summary;
}

static void keep(struct channel *channel, struct unexpected *message, const struct envelope *envelope)
{
    message->entry.context = envelope->context;
    message->entry.source = envelope->source;
    message->entry.tag = envelope->tag;
    if (queue_is_empty(&channel->unexpected))
        list_append(&channel->matcher->channels_with_unexpected, &channel->in_those_with_unexpected);
    queue_append(&channel->unexpected, &message->entry);
    channel->unexpected_cost += cost_of(message);
    channel->matcher->flow.cost += cost_of(message);
    if (context_is_collective(envelope->context))
        memcpy(message->rest, &envelope->signature, sizeof envelope->signature);
}

static void on_payload_here(void *subject, status result)
{
    struct channel *channel = subject;
    struct unexpected *message = channel->arriving;
    struct transfer *matched_receive = channel->matched_receive;
    channel->matched_receive = NULL;
    if (!result) // on failure it stays `arriving`, so its receive gets the peer's error
        channel->arriving = NULL;
    if (matched_receive)
        receive_unexpected(matched_receive, channel, message);
}

static struct unexpected *new_eager(struct matcher *matcher, int64_t bytes, uint64_t context)
{
    size_t needed = sizeof(struct unexpected) +
                    (context_is_collective(context) ? sizeof(struct signature) : 0) + (size_t)bytes;
    for (int i = 0; bytes >= LARGE_BYTES && i < SPARE_BLOCKS; i++) {
        struct unexpected *spare = matcher->spare_blocks[i];
        size_t room = malloc_usable_size(spare);
        if (needed <= room && room <= needed + needed / 4) {
            matcher->spare_blocks[i] = NULL;
            return spare;
        }
    }
    return allocate(needed);
}

void unexpected_free(struct channel *channel, struct unexpected *message)
{
    if (message->bytes < LARGE_BYTES) {
        free(message);
        return;
    }
    struct matcher *matcher = channel->matcher;
    struct unexpected **oldest = &matcher->spare_blocks[matcher->blocks_freed++ % SPARE_BLOCKS];
    free(*oldest);
    *oldest = message;
}

void unexpected_keep_eager(struct channel *channel, const struct packet *packet)
{
    const struct envelope *envelope = packet->header;
    int64_t bytes = smaller(packet->bytes, UNASKED_BYTES_MAX);
    struct unexpected *message = new_eager(channel->matcher, bytes, envelope->context);
    message->bytes = (int32_t)bytes;
    message->is_rts = false;
    keep(channel, message, envelope);
    struct buffer room = buffer_of_bytes(unexpected_payload(message), message->bytes);
    channel->arriving = message;
    peer_receive_into(channel->peer, packet, &room, on_payload_here, channel);
}

void unexpected_keep_rts(struct channel *channel, const struct rts *rts, uint64_t number, const void *data)
{
    size_t bytes = data ? rts->bytes : 0;
    struct unexpected *message = allocate(sizeof *message + sizeof(struct kept_rts) + bytes);
    message->bytes = (int32_t)bytes;
    if (data)
        memcpy(message->rest + sizeof(struct kept_rts), data, bytes);
    message->is_rts = true;
    *(struct kept_rts *)(void *)message->rest = (struct kept_rts){.rts = *rts, .number = number};
    keep(channel, message, &rts->envelope);
}

static struct unexpected *find_in(struct channel *channel, struct address from)
{
    if (from.tag == MPI_ANY_TAG)
        return message_at(queue_find_any_tag(&channel->unexpected, address_context(from)));
    return message_at(queue_find(&channel->unexpected, address_context(from), from.tag));
}

struct unexpected *unexpected_find(struct address from, struct channel **channel)
{
    if (from.rank != MPI_ANY_SOURCE) {
        *channel = channel_of(comm_peer(from.comm, from.rank));
        return find_in(*channel, from);
    }
    list_each(link, &comm_matcher(from.comm)->channels_with_unexpected) {
        *channel = container_of(link, struct channel, in_those_with_unexpected);
        struct unexpected *message = find_in(*channel, from);
        if (message)
            return message;
    }
    *channel = NULL;
    return NULL;
}

// The channel goes to the back of the line, so that receives from any source serve all senders in turn.
void unexpected_take(struct channel *channel, struct unexpected *message)
{
    queue_remove(&channel->unexpected, &message->entry);
    list_remove(&channel->in_those_with_unexpected);
    if (!queue_is_empty(&channel->unexpected))
        list_append(&channel->matcher->channels_with_unexpected, &channel->in_those_with_unexpected);
    channel->unexpected_cost -= cost_of(message);
    channel->matcher->flow.cost -= cost_of(message);
    channel->peer->traffic->messages_consumed++;
    if (unlikely(!list_is_empty(&channel->in_those_refused)))
        credit_reconsider(channel);
}

bool unexpected_cancel_rts(struct channel *channel, uint64_t number)
{
    list_each(link, &channel->unexpected.entries) {
        struct unexpected *message = message_at(queue_entry_at(link));
        if (message->is_rts && unexpected_rts(message)->number == number) {
            unexpected_take(channel, message);
            unexpected_free(channel, message);
            return true;
        }
    }
    return false;
}

static bool visit_channel(const struct channel *channel,
                          bool (*visit)(void *subject, const struct unexpected_summary *message),
                          void *subject)
{
    list_each(link, &channel->unexpected.entries) {
        struct unexpected_summary summary = summary_of(channel, message_at(queue_entry_at(link)));
        if (!visit(subject, &summary))
            return false;
    }
    return true;
}

void p2p_each_unexpected(bool (*visit)(void *subject, const struct unexpected_summary *message),
                         void *subject)
{
    worker_set held = held_workers();
    each_worker(worker, held)
        list_each(link, &worker->matcher->channels_with_unexpected)
            if (!visit_channel(container_of(link, struct channel, in_those_with_unexpected), visit, subject))
                return;
}
