#include "p2p/message.h"

#include "comm/failure.h"
#include "p2p/channel.h"
#include "p2p/interrupt.h"

struct message message_no_proc = {.object = PREDEFINED_OBJECT(OBJECT_MESSAGE, 0)};

struct probe {
    struct address from;
    struct channel *channel;
    struct unexpected *unexpected;
};

static bool has_outcome(void *subject)
{
    struct probe *probe = subject;
    if (unlikely(probe->from.comm->refusal))
        return true;
    probe->unexpected = unexpected_find(probe->from, &probe->channel);
    return probe->unexpected ||
           (probe->channel ? probe->channel->peer->failure != OK : comm_has_unacknowledged(probe->from.comm));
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
    unexpected_take(probe->channel, probe->unexpected);
    object_retain(&probe->from.comm->object);
    message->object.workers = probe->from.comm->object.workers;
    message->comm = probe->from.comm;
    message->channel = probe->channel;
    message->unexpected = probe->unexpected;
    return message;
}

status p2p_probe(struct address from, bool *found, struct message **message,
                 struct message_status *message_status)
{
    struct probe probe = {.from = from};
    struct wait wait = {.is_over = has_outcome, .describe = describe_probe, .subject = &probe};
    if (!found) {
        struct blocked_probe blocked = {.from = from};
        list_append(&comm_matcher(from.comm)->flow.probes, &blocked.link);
        engine_wait(&wait);
        list_remove(&blocked.link);
    } else if (!(*found = has_outcome(&probe) || engine_poll_pending(&wait))) {
        return OK;
    }
    if (unlikely(from.comm->refusal || !probe.unexpected)) {
        if (found)
            *found = false;
        TRY(from.comm->refusal);
        return probe.channel ? probe.channel->peer->failure : wildcard_error(from.comm, MPIX_ERR_PROC_FAILED);
    }
    if (message_status)
        message_status_copy(message_status,
                            &(struct message_status){.source = probe.unexpected->entry.source,
                                                     .tag = probe.unexpected->entry.tag,
                                                     .bytes = unexpected_bytes(probe.unexpected)});
    if (message)
        *message = set_aside(&probe);
    return OK;
}

void p2p_receive_message(struct transfer *receive, struct message *message)
{
    const struct queue_entry *entry = &message->unexpected->entry;
    receive->address = (struct address){message->comm, CONTEXT_USER, entry->source, entry->tag};
    receive_unexpected(receive, message->channel, message->unexpected);
    object_drop_handle(&message->object);
}
