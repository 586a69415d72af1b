#include "p2p/interrupt.h"

#include "base/memory.h"
#include "comm/failure.h"
#include "p2p/channel.h"

atomic_uint p2p_interruptions;

// Completing a transfer runs its owner's callback, which may change any queue. So collect them first.
struct transfers {
    const struct comm *comm;
    struct transfer **items;
    int64_t count;
};

// A collective's transfers are left out, because the collective cancels them itself.
static void add(struct transfers *found, struct transfer *transfer)
{
    if (transfer->address.comm != found->comm || transfer->address.use == CONTEXT_COLLECTIVE)
        return;
    found->items = room_for_one_more(found->items, found->count, sizeof(struct transfer *));
    found->items[found->count++] = transfer;
}

static void add_all(struct transfers *found, const struct list *transfers)
{
    list_each(link, transfers)
        add(found, transfer_at(link));
}

// Unexpected messages that can no longer be received would count against flow control for ever. An RTS stays
// until its sender cancels it.
static void drop_unexpected(struct channel *channel, const struct comm *comm)
{
    list_each_safely(link, &channel->unexpected.entries) {
        struct unexpected *message = container_of(link, struct unexpected, entry.link);
        uint64_t use = message->entry.context - comm->context;
        if ((comm->refusal ? use < CONTEXT_USES : use == CONTEXT_COLLECTIVE) && !message->is_rts &&
            message != channel->arriving) {
            unexpected_take(channel, message);
            unexpected_free(channel, message);
        }
    }
}

status wildcard_error(const struct comm *comm, int code)
{
    char label[COMM_LABEL_BYTES];
    return fail(code, "%s, and might have sent the message; MPIX_Comm_ack_failed lets %s go on without it",
                *status_message(comm->failure) ? status_message(comm->failure) : "a rank has failed",
                comm_label(comm, label));
}

void receive_interrupt_wildcard(struct transfer *receive)
{
    struct request *request = &receive->request;
    p2p_interruptions++;
    if (request->owner && !request->on_done)
        request_suspend(request, wildcard_error(receive->address.comm, MPIX_ERR_PROC_FAILED_PENDING));
    else
        receive_fail(receive, wildcard_error(receive->address.comm, MPIX_ERR_PROC_FAILED));
}

void p2p_interrupt(struct comm *comm)
{
    struct matcher *matcher = comm_matcher(comm);
    struct transfers sends = {.comm = comm}, receives = {.comm = comm};
    if (comm->refusal || comm_has_unacknowledged(comm))
        add_all(&receives, &matcher->posted_for_any_source.entries);
    list_each(link, &matcher->channels) {
        struct channel *channel = container_of(link, struct channel, in_all);
        drop_unexpected(channel, comm);
        if (!comm->refusal)
            continue;
        add_all(&receives, &channel->posted.entries);
        add_all(&sends, &channel->held);
        for (size_t i = 0; i < channel->rendezvous.capacity; i++)
            if (channel->rendezvous.slots[i].value)
                add(&sends, channel->rendezvous.slots[i].value);
    }
    for (int64_t i = 0; i < receives.count; i++) {
        if (comm->refusal)
            receive_fail(receives.items[i], comm->refusal);
        else
            receive_interrupt_wildcard(receives.items[i]);
    }
    for (int64_t i = 0; i < sends.count; i++)
        p2p_cancel_send(sends.items[i]);
    free(sends.items);
    free(receives.items);
    p2p_interruptions++;
}

void p2p_resume_wildcards(struct comm *comm)
{
    list_each(link, &comm_matcher(comm)->posted_for_any_source.entries)
        if (transfer_at(link)->address.comm == comm && !comm_has_unacknowledged(comm))
            request_resume(&transfer_at(link)->request);
}
