// Pairs each receive with the announcement of the send that it matched.
//
// Messages with one communicator, source and tag are matched in the order of their sends, by receives in the
// order of their starts. So before a receive takes the oldest announcement, earlier receives take theirs.
#include "base/memory.h"
#include "check/check.h"
#include "p2p/channel.h"
#include "p2p/message.h"

enum { RECEIVES_EXAMINED = 4096 };

static struct {
    struct list receives; // started, and not yet compared; oldest first
    struct map queues;    // by key, to the newest announcement, whose `next` is the oldest
    struct map probed;    // by struct message
    struct map unpaired;  // the senders of a communicator whose announcements can no longer be paired
} pairing = {.receives = EMPTY_LIST(pairing.receives)};

// ---- Announcements

static void stop_pairing(uint64_t context, int source)
{
    map_put(&pairing.unpaired, announcement_key(context, source, 0), &pairing.unpaired);
}

static bool is_paired(uint64_t context, int source)
{
    return !map_get(&pairing.unpaired, announcement_key(context, source, 0));
}

static bool may_yet_be_received(const struct announcement *message);

void on_message_announced(struct announcement *message)
{
    if (!is_paired(message->context, message->source)) {
        free(message);
        return;
    }
    if (message->call && !may_yet_be_received(message))
        report_mistake(ERROR, &message->caller, NULL,
                       "a ready send starts before rank %d has posted its receive", job.rank);
    struct announcement *before = map_put(
        &pairing.queues, announcement_key(message->context, message->source, message->number), message);
    message->next = before ? before->next : message;
    if (before)
        before->next = message;
}

void on_message_withdrawn(struct announcement *withdrawal)
{
    stop_pairing(withdrawal->context, withdrawal->source);
    free(withdrawal);
}

// NULL if there is none to trust. The caller frees it.
static struct announcement *take_oldest(uint64_t context, int source, int tag)
{
    uint64_t key = announcement_key(context, source, (uint64_t)tag);
    struct announcement *newest = is_paired(context, source) ? map_get(&pairing.queues, key) : NULL;
    if (!newest) {
        stop_pairing(context, source);
        return NULL;
    }
    struct announcement *oldest = newest->next;
    newest->next = oldest->next;
    if (oldest == newest)
        map_remove(&pairing.queues, key);
    return oldest;
}

// ---- The two sides

static struct message_use use_of(struct side elements, int rank, int tag, struct comm *comm)
{
    object_retain(&comm->object);
    return (struct message_use){comm, rank, tag, type_signature_of(elements.count, elements.type)};
}

void check_outgoing(struct operation *operation, struct side elements, int rank, int tag, struct comm *comm)
{
    if (rank < 0 || rank >= comm->peer_count || tag < 0)
        return;
    operation->send = use_of(elements, rank, tag, comm);
    check_buffer_use(operation, elements, READS);
}

void check_incoming(struct operation *operation, struct side elements, int rank, int tag, struct comm *comm)
{
    if (rank == MPI_PROC_NULL)
        return;
    operation->receive = use_of(elements, rank, tag, comm);
    operation->watches_results = true;
    check_buffer_use(operation, elements, WRITES);
}

static void tell_receiver(const struct operation *operation, enum announcement_kind kind)
{
    const struct message_use *send = &operation->send;
    if (send->comm)
        announce(send->comm, send->rank,
                 &(struct announcement){.kind = kind,
                                        .number = (uint64_t)send->tag,
                                        .call = operation->is_ready_send && operation->is_sampled,
                                        .caller = *operation->caller,
                                        .types = send->types});
}

void messages_start(struct operation *operation)
{
    tell_receiver(operation, ANNOUNCE_MESSAGE);
    if (operation->receive.comm)
        list_append(&pairing.receives, &operation->in_receives);
}

void messages_withdraw(const struct operation *operation)
{
    tell_receiver(operation, ANNOUNCE_WITHDRAWAL);
}

// ---- Pairing

static bool could_match(const struct message_use *receive, uint64_t context, int source, int tag)
{
    return receive->comm->context == context &&
           (receive->rank == source || receive->rank == MPI_ANY_SOURCE) &&
           (receive->tag == tag || receive->tag == MPI_ANY_TAG);
}

static void compare_with_sender(struct operation *operation, int source, int tag)
{
    SCOPED struct announcement *sent = take_oldest(operation->receive.comm->context, source, tag);
    if (sent)
        type_signatures_compare(&sent->types, &sent->caller, &operation->receive.types, operation->caller);
    list_remove(&operation->in_receives);
    list_init(&operation->in_receives);
}

// An earlier receive that could have taken this message has taken another, or has been cancelled.
static void pair_those_before(const struct list *end, uint64_t context, int source, int tag)
{
    int examined = 0;
    for (struct list *link = pairing.receives.next, *next; link != end && is_paired(context, source);
         link = next) {
        struct operation *earlier = container_of(link, struct operation, in_receives);
        const struct message_status *known = earlier->request ? &earlier->request->status : NULL;
        next = link->next;
        if (++examined > RECEIVES_EXAMINED)
            stop_pairing(context, source);
        if (!could_match(&earlier->receive, context, source, tag) || (known && known->cancelled))
            continue;
        bool is_exact = earlier->receive.rank == source && earlier->receive.tag == tag;
        if (!is_exact && !(known && known->source >= 0))
            stop_pairing(context, source);
        else if (is_exact || (known->source == source && known->tag == tag))
            compare_with_sender(earlier, source, tag);
    }
}

void check_received(struct operation *operation, const struct message_status *message_status)
{
    if (list_is_empty(&operation->in_receives) || message_status->source < 0 || message_status->cancelled)
        return;
    pair_those_before(&operation->in_receives, operation->receive.comm->context, message_status->source,
                      message_status->tag);
    compare_with_sender(operation, message_status->source, message_status->tag);
}

void check_probed(const struct message *message)
{
    if (!message || message == &message_no_proc)
        return;
    const struct queue_entry *entry = &message->unexpected->entry;
    pair_those_before(&pairing.receives, message->comm->context, entry->source, entry->tag);
    struct announcement *sent = take_oldest(message->comm->context, entry->source, entry->tag);
    if (sent)
        map_put(&pairing.probed, (uintptr_t)message, sent);
}

void check_probed_receive(struct operation *operation, struct side elements, const struct message *message)
{
    if (message == &message_no_proc)
        return;
    operation->watches_results = true;
    check_buffer_use(operation, elements, WRITES);
    SCOPED struct announcement *sent = map_remove(&pairing.probed, (uintptr_t)message);
    struct type_signature types = type_signature_of(elements.count, elements.type);
    if (sent)
        type_signatures_compare(&sent->types, &sent->caller, &types, operation->caller);
}

// ---- At the end

static bool may_yet_be_received(const struct announcement *message)
{
    list_each(link, &pairing.receives)
        if (could_match(&container_of(link, struct operation, in_receives)->receive, message->context,
                        message->source, (int)message->number))
            return true;
    return false;
}

// A program that recovers from an error, or from a rank's death, abandons messages.
static void report_unreceived(const struct map *messages)
{
    for (size_t i = 0; i < messages->capacity; i++) {
        const struct announcement *message = messages->slots[i].value;
        if (message && is_paired(message->context, message->source) && !may_yet_be_received(message))
            report_mistake(some_call_has_failed ? NOTE : ERROR, &message->caller, NULL,
                           "rank %d never receives a message that was sent to it with tag %d", job.rank,
                           (int)message->number);
    }
}

void messages_check_at_finalize(void)
{
    report_unreceived(&pairing.queues);
    report_unreceived(&pairing.probed);
}
