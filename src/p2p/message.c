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

static ALWAYS_INLINE bool has_outcome(void *subject)
{
    struct probe *probe = subject;
    if (unlikely(probe->from.comm->refusal))
        return true;
    probe->unexpected = NULL;
    probe->channel = NULL;
    if (probe->from.rank != MPI_ANY_SOURCE ||
        !list_is_empty(&comm_matcher(probe->from.comm)->channels_with_unexpected))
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

static NOINLINE status report_outcome(const struct probe *probe, bool *found, struct message **message,
                                      struct message_status *message_status)
{
    struct comm *comm = probe->from.comm;
    if (unlikely(comm->refusal || !probe->unexpected)) {
        TRY(comm->refusal);
        return probe->channel ? probe->channel->peer->failure : wildcard_error(comm, MPIX_ERR_PROC_FAILED);
    }
    *found = true;
    if (message_status)
        message_status_copy(message_status,
                            &(struct message_status){.source = probe->unexpected->entry.source,
                                                     .tag = probe->unexpected->entry.tag,
                                                     .bytes = unexpected_bytes(probe->unexpected)});
    if (message)
        *message = set_aside(probe);
    return OK;
}

static NOINLINE status await_message(struct address from, struct message **message,
                                     struct message_status *message_status)
{
    struct probe probe = {.from = from};
    struct blocked_probe blocked = {.from = from};
    list_append(&comm_matcher(from.comm)->flow.probes, &blocked.link);
    engine_wait(&(struct wait){.is_over = has_outcome, .describe = describe_probe, .subject = &probe});
    list_remove(&blocked.link);
    return report_outcome(&probe, &(bool){false}, message, message_status);
}

status p2p_probe(struct address from, bool *found, struct message **message,
                 struct message_status *message_status)
{
    if (!found)
        return await_message(from, message, message_status);
    struct probe probe = {.from = from};
    *found = false;
    if (has_outcome(&probe) || engine_poll_pending(&(struct wait){
                                   .is_over = has_outcome, .describe = describe_probe, .subject = &probe}))
        return report_outcome(&probe, found, message, message_status);
    return OK;
}

void p2p_receive_message(struct transfer *receive, struct message *message)
{
    const struct queue_entry *entry = &message->unexpected->entry;
    receive->address = (struct address){message->comm, CONTEXT_USER, entry->source, entry->tag};
    receive_unexpected(receive, message->channel, message->unexpected);
    object_drop_handle(&message->object);
}
