#include "rma/origin.h"

#include "base/memory.h"
#include "engine/blocked.h"
#include "rma/batch.h"
#include "rma/lock.h"
#include "rma/polling.h"
#include "rma/span.h"
#include "rma/update.h"

enum { UNFINISHED_MAX = 256, BEFORE_GRANT_MAX = 8, SEND_NOW_BYTES_MAX = 8192 };

// A packet that has not left, or has no reply yet.
struct rma_operation {
    struct send_descriptor desc;
    struct window_member *target;
    struct list link; // among those that await a reply
    struct buffer result;
    int64_t result_offset; // in the window
    struct slice payload_slice, result_slice;
    struct request *request;
    int steps_left;
    bool is_answered;
    void *owned;                               // goes with the operation
    char short_payload[2 * ELEMENT_BYTES_MAX]; // the operand of a single element may be on a stack
};

static status take_error(struct window_member *target)
{
    status error = target->outgoing.error;
    target->outgoing.error = OK;
    return error;
}

static void finish_step(struct rma_operation *operation, status error)
{
    struct window_member *target = operation->target;
    keep_first_error(&target->outgoing.error, error);
    if (--operation->steps_left > 0)
        return;
    target->outgoing.operations--;
    buffer_release(&operation->desc.payload);
    buffer_release(&operation->result);
    if (operation->request)
        request_complete(operation->request, take_error(target));
    free(operation->owned);
    free(operation);
}

// ---- Sending

static void on_departed(struct send_descriptor *desc, status result)
{
    struct rma_operation *operation = container_of(desc, struct rma_operation, desc);
    operation->target->outgoing.departed++;
    finish_step(operation, result);
}

// Only an update is ever cut into parts.
static int64_t payload_limit(const struct rma_header *header)
{
    bool is_part =
        (header->kind == RMA_UPDATE || header->kind == RMA_FETCH) && header->op != OP_COMPARE_AND_SWAP;
    return is_part ? header->bytes : INT64_MAX;
}

static void send_later(struct rma_operation *operation, const struct rma_message *message)
{
    const struct rma_header *header = &message->header;
    struct buffer payload =
        part_of(&message->payload, header->start, payload_limit(header), &operation->payload_slice);
    if (payload.bytes <= (int64_t)sizeof operation->short_payload) {
        buffer_read(&payload, 0, operation->short_payload, payload.bytes);
        payload = buffer_of_bytes(operation->short_payload, payload.bytes);
    }
    buffer_retain(&payload);
    desc_set_header(&operation->desc, PACKET_RMA, header, sizeof *header);
    operation->desc.payload = payload;
    operation->desc.done = on_departed;
    operation->steps_left++;
    operation->target->outgoing.sent++;
    peer_send(member_peer(operation->target), &operation->desc);
}

static bool send_now(struct window_member *target, const struct rma_message *message)
{
    struct slice slice;
    const struct rma_header *header = &message->header;
    struct buffer payload = part_of(&message->payload, header->start, payload_limit(header), &slice);
    return (!target->control && batch_take(member_peer(target), header, &payload)) ||
           (!payload.layout && payload.bytes <= SEND_NOW_BYTES_MAX &&
            peer_send_now(member_peer(target), PACKET_RMA, header, sizeof *header, payload.base,
                          (size_t)payload.bytes));
}

static void expect_reply(struct rma_operation *operation, const struct rma_message *message)
{
    const struct rma_header *header = &message->header;
    operation->result = part_of(&message->result, header->start, header->bytes, &operation->result_slice);
    operation->result_offset = header->offset;
    buffer_retain(&operation->result);
    operation->steps_left++;
    operation->target->outgoing.asked++;
    list_append(&operation->target->outgoing.awaiting_reply, &operation->link);
}

// Takes over `owned`.
static void send_packet(struct window_member *target, const struct rma_message *message, void *owned)
{
    struct rma_operation *operation = allocate(sizeof *operation);
    *operation = (struct rma_operation){
        .target = target, .request = message->request, .steps_left = 1, .owned = owned};
    target->outgoing.operations++;
    target->outgoing.packets++;
    status failure = target->window->comm->failure;
    keep_first_error(&failure, member_peer(target)->failure);
    if (!failure) {
        if (message->header.asks)
            expect_reply(operation, message);
        if (!send_now(target, message))
            send_later(operation, message);
    }
    finish_step(operation, failure);
}

static void send_type_description(struct window_member *target, struct datatype *target_type)
{
    // Holding the datatype keeps another from taking its address.
    object_retain(&target_type->object);
    if (target->outgoing.target_type)
        object_release(&target->outgoing.target_type->object);
    target->outgoing.target_type = target_type;
    size_t bytes = 0;
    void *serial = datatype_serialize(target_type, &bytes);
    send_packet(target,
                &(struct rma_message){.header = rma_header_for(target->window, RMA_DATATYPE),
                                      .payload = buffer_of_bytes(serial, (int64_t)bytes)},
                serial);
}

struct origin_wait {
    const struct window_member *target;
    const char *what;
    uint64_t sent, asked, rdma_started;
};

static bool is_granted(void *subject)
{
    return origin_has_grant(((struct origin_wait *)subject)->target);
}

static void describe(void *subject, FILE *out)
{
    const struct origin_wait *awaited = subject;
    const struct window_member *target = awaited->target;
    fprintf(out, "%s rank %d, %s",
            is_granted(subject) ? awaited->what : lock_wanted(target->outgoing.wants_exclusive), target->rank,
            window_label(target->window));
}

void origin_await_grant(struct window_member *target)
{
    struct origin_wait awaited = {.target = target, .what = "for"};
    if (!is_granted(&awaited))
        engine_wait(&(struct wait){.is_over = is_granted, .describe = describe, .subject = &awaited});
}

// A target keeps copies of what comes before the grant.
static bool may_precede_grant(const struct window_member *target, const struct rma_message *message)
{
    return !rma_is_access(message->header.kind) ||
           (message->payload.bytes <= SEND_NOW_BYTES_MAX &&
            target->outgoing.packets - target->packets_at_lock < BEFORE_GRANT_MAX);
}

static bool has_room(void *subject)
{
    return ((struct origin_wait *)subject)->target->outgoing.operations <= UNFINISHED_MAX / 2;
}

// A program that flushed its last write alone will probably flush this one, so it asks for its own reply.
static void note_write(struct outgoing *outgoing, struct rma_message *message)
{
    message->header.asks = outgoing->flushes_each && outgoing->writes == 0 && !message->request;
    outgoing->writes += outgoing->writes < 2;
    outgoing->unconfirmed = true;
}

static void make_way(struct window_member *target)
{
    struct outgoing *outgoing = &target->outgoing;
    if (outgoing->operations >= UNFINISHED_MAX)
        engine_wait(
            &(struct wait){.is_over = has_room,
                           .describe = describe,
                           .subject = &(struct origin_wait){.target = target, .what = "for room at"}});
    if (!outgoing->contacted) {
        outgoing->contacted = true;
        outgoing->next_contacted = target->window->contacted;
        target->window->contacted = target;
    }
}

void origin_send(struct window_member *target, struct rma_message *message)
{
    struct outgoing *outgoing = &target->outgoing;
    if (!may_precede_grant(target, message))
        origin_await_grant(target);
    make_way(target);
    if (message->target_type && message->target_type != outgoing->target_type)
        send_type_description(target, message->target_type);
    if (message->header.kind == RMA_PUT || message->header.kind == RMA_UPDATE)
        note_write(outgoing, message);
    if (message->header.asks)
        outgoing->unconfirmed = false;
    send_packet(target, message, NULL);
}

static void on_rdma_done(void *subject, status result)
{
    struct rma_operation *operation = subject;
    operation->target->outgoing.rdma_done++;
    blocked_windows.packets_received++;
    polling_note_access(hash_mix((uint64_t)operation->target->rank, (uint64_t)operation->result_offset),
                        operation->result);
    finish_step(operation, result);
}

void origin_start_rdma(struct window_member *target, struct rdma_region *memory,
                       const struct rma_message *message)
{
    origin_await_grant(target);
    make_way(target);
    bool puts = message->header.kind == RMA_PUT;
    const struct buffer *local = puts ? &message->payload : &message->result;
    struct rma_operation *operation = allocate(sizeof *operation);
    *operation = (struct rma_operation){.target = target, .request = message->request, .steps_left = 1};
    target->outgoing.operations++;
    target->outgoing.rdma_started++;
    struct buffer data = buffer_of_bytes(local->base, smaller(local->bytes, message->header.bytes));
    operation->result_offset = message->header.offset;
    if (!puts)
        operation->result = data;
    else if (data.bytes <= SEND_NOW_BYTES_MAX) // programs rely on a short input being taken at the call
        operation->owned = data.base = duplicate(data.base, (size_t)data.bytes);
    rdma_start(memory, &(struct rdma_transfer){puts, data.base, message->header.offset, data.bytes,
                                               on_rdma_done, operation});
}

void origin_signal(struct window_member *target, enum rma_kind kind, enum epoch epoch)
{
    struct rma_message message = {.header = rma_header_for(target->window, kind)};
    message.header.epoch = epoch;
    origin_send(target, &message);
}

void origin_ask_for_lock(struct window_member *target, bool exclusive)
{
    origin_signal(target, RMA_LOCK, exclusive ? EPOCH_EXCLUSIVE : EPOCH_SHARED);
    target->outgoing.grant = target->outgoing.asked;
    target->outgoing.wants_exclusive = exclusive;
}

// ---- Completion

void origin_confirm(struct window_member *target)
{
    struct outgoing *outgoing = &target->outgoing;
    if (outgoing->writes > 0)
        outgoing->flushes_each = outgoing->writes == 1;
    outgoing->writes = 0;
    if (outgoing->unconfirmed)
        origin_signal(target, RMA_FLUSH, EPOCH_NONE);
}

static bool has_caught_up(void *subject)
{
    const struct origin_wait *awaited = subject;
    const struct outgoing *outgoing = &awaited->target->outgoing;
    return outgoing->departed >= awaited->sent && outgoing->replied >= awaited->asked &&
           outgoing->rdma_done >= awaited->rdma_started;
}

status origin_await(struct window_member *target, const char *what)
{
    struct origin_wait awaited = {target, what, target->outgoing.sent, target->outgoing.asked,
                                  target->outgoing.rdma_started};
    engine_wait(&(struct wait){.is_over = has_caught_up, .describe = describe, .subject = &awaited});
    return take_error(target);
}

static struct rma_operation *oldest_awaiting_reply(const struct window_member *target)
{
    const struct list *awaiting_reply = &target->outgoing.awaiting_reply;
    return list_is_empty(awaiting_reply) ? NULL
                                         : container_of(awaiting_reply->next, struct rma_operation, link);
}

static void on_reply(void *subject, status result)
{
    struct rma_operation *operation = subject;
    list_remove(&operation->link);
    operation->target->outgoing.replied++;
    if (operation->result.bytes > 0)
        polling_note_access(hash_mix((uint64_t)operation->target->rank, (uint64_t)operation->result_offset),
                            operation->result);
    finish_step(operation, result);
}

void origin_receive(struct window_member *target, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    struct rma_operation *operation = oldest_awaiting_reply(target);
    if (header->kind == RMA_REPLY) {
        if (operation) {
            operation->is_answered = true;
            peer_receive_into(member_peer(target), packet, &operation->result, on_reply, operation);
        }
        return;
    }
    struct rma_span span = {header->offset, header->bytes};
    keep_first_error(&target->outgoing.error,
                     header->kind == RMA_OUTSIDE_WINDOW
                         ? span_outside_window(target, span)
                         : span_outside_epoch(target, span, "the target has not exposed its window"));
    if (operation && header->asks)
        on_reply(operation, OK);
}

void origin_lose(struct window_member *target, status failure)
{
    // A reply that has begun to arrive runs to its end.
    list_each_safely(link, &target->outgoing.awaiting_reply)
        if (!container_of(link, struct rma_operation, link)->is_answered)
            on_reply(container_of(link, struct rma_operation, link), failure);
}
