// Messages that came before their receives.
#include "base/memory.h"
#include "p2p/channel.h"

// Freeing a large block often makes malloc return it to the kernel, and the next one then faults in page by
// page. So a few are kept.
enum { LARGE_BYTES = 16 << 10, SPARE_BLOCKS = 8 };
static struct early_message *spare_blocks[SPARE_BLOCKS];
static int spare_count;

static struct list channels_with_early = EMPTY_LIST(channels_with_early);

int64_t p2p_unclaimed_collectives;
void (*p2p_unclaimed_collective_hook)(const struct unclaimed *message);

static struct early_message *message_at(const struct queue_entry *entry)
{
    return entry ? container_of(entry, struct early_message, entry) : NULL;
}

static int64_t cost_of(const struct early_message *message)
{
    return cost_of_message(message->is_offer ? (int64_t)sizeof(struct kept_offer) : message->bytes);
}

static struct unclaimed as_unclaimed(const struct channel *channel, const struct early_message *message)
{
    const struct queue_entry *entry = &message->entry;
    struct unclaimed unclaimed = {channel->peer, entry->context,       entry->source,
                                  entry->tag,    early_bytes(message), {{0}}};
    if (context_is_collective(entry->context))
        memcpy(&unclaimed.signature, message->rest, sizeof unclaimed.signature);
    return unclaimed;
}

static void keep(struct channel *channel, struct early_message *message, const struct envelope *envelope)
{
    message->entry.context = envelope->context;
    message->entry.source = envelope->source;
    message->entry.tag = envelope->tag;
    if (queue_is_empty(&channel->early))
        list_append(&channels_with_early, &channel->in_those_with_early);
    queue_append(&channel->early, &message->entry);
    channel->early_cost += cost_of(message);
    early_cost_total += cost_of(message);
    if (context_is_collective(envelope->context)) {
        memcpy(message->rest, &envelope->signature, sizeof envelope->signature);
        p2p_unclaimed_collectives++;
    }
}

static void announce(const struct unclaimed *message)
{
    if (context_is_collective(message->context) && p2p_unclaimed_collective_hook)
        p2p_unclaimed_collective_hook(message);
}

static void on_payload_here(void *subject, status result)
{
    struct channel *channel = subject;
    struct early_message *message = channel->arriving;
    struct transfer *claimant = channel->claimant;
    channel->claimant = NULL;
    if (!result) // otherwise it stays marked, and whatever receives it gets the peer's failure
        channel->arriving = NULL;
    if (claimant)
        receive_early_message(claimant, channel, message);
}

static struct early_message *new_eager(int64_t bytes, uint64_t context)
{
    size_t front =
        sizeof(struct early_message) + (context_is_collective(context) ? sizeof(struct signature) : 0);
    if (bytes < LARGE_BYTES)
        return allocate(front + (size_t)bytes);
    if (spare_count > 0)
        return spare_blocks[--spare_count];
    return allocate(sizeof(struct early_message) + sizeof(struct signature) + UNASKED_BYTES_MAX);
}

void early_free(struct early_message *message)
{
    if (message->bytes >= LARGE_BYTES && spare_count < SPARE_BLOCKS)
        spare_blocks[spare_count++] = message;
    else
        free(message);
}

void early_keep_eager(struct channel *channel, const struct packet *packet)
{
    const struct envelope *envelope = packet->header;
    int64_t bytes = smaller(packet->bytes, UNASKED_BYTES_MAX);
    struct early_message *message = new_eager(bytes, envelope->context);
    message->bytes = (int32_t)bytes;
    message->is_offer = false;
    keep(channel, message, envelope);
    struct buffer room = buffer_of_bytes(early_payload(message), message->bytes);
    struct unclaimed unclaimed = as_unclaimed(channel, message);
    channel->arriving = message;
    peer_receive_into(channel->peer, packet, &room, on_payload_here, channel);
    announce(&unclaimed);
}

void early_keep_offer(struct channel *channel, const struct offer *offer, uint64_t number)
{
    struct early_message *message = allocate(sizeof *message + sizeof(struct kept_offer));
    message->bytes = 0;
    message->is_offer = true;
    *(struct kept_offer *)(void *)message->rest = (struct kept_offer){.offer = *offer, .number = number};
    keep(channel, message, &offer->envelope);
    struct unclaimed unclaimed = as_unclaimed(channel, message);
    announce(&unclaimed);
}

static struct early_message *find_in(struct channel *channel, struct address from)
{
    if (from.tag == MPI_ANY_TAG)
        return message_at(queue_find_any_tag(&channel->early, address_context(from)));
    return message_at(queue_find(&channel->early, address_context(from), from.tag));
}

struct early_message *early_find(struct address from, struct channel **channel)
{
    if (from.rank != MPI_ANY_SOURCE) {
        *channel = channel_of(comm_peer(from.comm, from.rank));
        return find_in(*channel, from);
    }
    list_each(link, &channels_with_early) {
        *channel = container_of(link, struct channel, in_those_with_early);
        struct early_message *message = find_in(*channel, from);
        if (message)
            return message;
    }
    *channel = NULL;
    return NULL;
}

// The channel goes to the back of the line, so that receives from any source serve all senders in turn.
void early_take(struct channel *channel, struct early_message *message)
{
    queue_remove(&channel->early, &message->entry);
    list_remove(&channel->in_those_with_early);
    if (!queue_is_empty(&channel->early))
        list_append(&channels_with_early, &channel->in_those_with_early);
    p2p_unclaimed_collectives -= context_is_collective(message->entry.context);
    channel->early_cost -= cost_of(message);
    early_cost_total -= cost_of(message);
    if (unlikely(!list_is_empty(&channel->in_those_refused)))
        credit_reconsider(channel);
}

bool early_withdraw_offer(struct channel *channel, uint64_t number)
{
    list_each(link, &channel->early.entries) {
        struct early_message *message = message_at(queue_entry_at(link));
        if (message->is_offer && early_offer(message)->number == number) {
            early_take(channel, message);
            early_free(message);
            return true;
        }
    }
    return false;
}

void p2p_each_unclaimed(bool (*visit)(void *subject, const struct unclaimed *message), void *subject)
{
    list_each(each, &channels_with_early) {
        const struct channel *channel = container_of(each, struct channel, in_those_with_early);
        list_each(link, &channel->early.entries) {
            struct unclaimed unclaimed = as_unclaimed(channel, message_at(queue_entry_at(link)));
            if (!visit(subject, &unclaimed))
                return;
        }
    }
}
