#include "p2p/message.h"

#include "p2p/channel.h"

struct message message_no_proc = {.object = PREDEFINED_OBJECT(OBJECT_MESSAGE, 0)};

struct probe {
    struct address from;
    struct channel *channel;
    struct early_message *early;
};

static bool has_outcome(void *subject)
{
    struct probe *probe = subject;
    probe->early = early_find(probe->from, &probe->channel);
    if (probe->early)
        return true;
    credit_expect(probe->from);
    return probe->channel && probe->channel->peer->failure;
}

static void describe_probe(void *probe, FILE *out)
{
    p2p_describe_address(((struct probe *)probe)->from, "from", out);
}

static void destroy_message(struct object *message)
{
    object_release(&((struct message *)message)->comm->object);
}

static struct message *set_aside(const struct probe *probe)
{
    struct message *message = object_new(OBJECT_MESSAGE, sizeof *message, destroy_message);
    early_take(probe->channel, probe->early);
    object_retain(&probe->from.comm->object);
    message->comm = probe->from.comm;
    message->channel = probe->channel;
    message->early = probe->early;
    return message;
}

status p2p_probe(struct address from, bool *found, struct message **message,
                 struct message_status *message_status)
{
    struct probe probe = {.from = from};
    struct wait wait = {.is_over = has_outcome, .describe = describe_probe, .subject = &probe};
    if (!found)
        engine_wait(&wait);
    else if (!(*found = engine_poll(&wait)))
        return OK;
    if (!probe.early)
        return probe.channel->peer->failure;
    if (message_status)
        message_status_copy(message_status, &(struct message_status){.source = probe.early->entry.source,
                                                                     .tag = probe.early->entry.tag,
                                                                     .bytes = early_bytes(probe.early)});
    if (message)
        *message = set_aside(&probe);
    return OK;
}

void p2p_receive_message(struct transfer *receive, struct message *message)
{
    const struct queue_entry *entry = &message->early->entry;
    receive->address = (struct address){message->comm, CONTEXT_USER, entry->source, entry->tag};
    receive_early_message(receive, message->channel, message->early);
    object_drop_handle(&message->object);
}
