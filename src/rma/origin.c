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
    struct window_member *target;
    struct request *request;
    void *owned; // freed with the operation
    int steps_left;
    bool has_reply, is_revocable;
    struct buffer result;
    int64_t result_offset; // in the window

    // operation_new leaves the rest uninitialised.
    struct list link; // among those that await a reply
    struct plain_access access;
    struct send_descriptor desc;
    struct slice payload_slice, result_slice;
    char short_payload[2 * ELEMENT_BYTES_MAX]; // the operand of a single element may be on a stack
};

// A free list: a burst of accesses needs more operations than malloc's thread cache holds.
static struct {
    struct rma_operation *operations[UNFINISHED_MAX];
    int count;
} spare;

// Sets fields one by one, because zeroing the struct would take as long as sending the packet.
static struct rma_operation *operation_new(struct window_member *target, struct request *request, void *owned)
{
    struct rma_operation *operation =
        spare.count ? spare.operations[--spare.count] : allocate(sizeof *operation);
    operation->target = target;
    operation->request = request;
    operation->owned = owned;
    operation->steps_left = 1;
    operation->has_reply = operation->is_revocable = false;
    operation->result = (struct buffer){0};
    target->outgoing.operations++;
    return operation;
}

// Programs reuse a short input buffer as soon as the call returns, so it is copied.
static void keep_short_input(struct rma_operation *operation, struct buffer *data)
{
    char *copy = operation->short_payload;
    if (data->bytes > SEND_NOW_BYTES_MAX)
        return;
    if (data->bytes > (int64_t)sizeof operation->short_payload)
        copy = operation->owned = allocate((size_t)data->bytes);
    buffer_read(data, 0, copy, data->bytes);
    *data = buffer_of_bytes(copy, data->bytes);
}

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
    buffer_release(&operation->result);
    if (operation->request)
        request_complete(operation->request, take_error(target));
    if (operation->owned)
        free(operation->owned);
    if (spare.count < UNFINISHED_MAX)
        spare.operations[spare.count++] = operation;
    else
        free(operation);
}

// ---- Sending

static void on_departed(struct send_descriptor *desc, status result)
{
    struct rma_operation *operation = container_of(desc, struct rma_operation, desc);
    operation->target->outgoing.departed++;
    buffer_release(&desc->payload);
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
    if (operation->is_revocable && operation->access.puts)
        payload = operation->access.data;
    else if (!operation->owned)
        keep_short_input(operation, &payload);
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
    return (!target->control && batch_take(target, header, &payload)) ||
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
    if (!header->is_revocable)
        return;
    struct revocable_state *revocable = &operation->target->outgoing.revocable;
    operation->is_revocable = true;
    operation->access = plain_access_of(message);
    if (operation->access.puts)
        keep_short_input(operation, &operation->access.data);
    revocable->made++;
    revocable->open++;
    revocable->open_bytes += operation->access.data.bytes;
}

// Takes over `owned`.
static void send_packet(struct window_member *target, const struct rma_message *message, void *owned)
{
    target->outgoing.packets++;
    const struct peer *peer = member_peer(target);
    status failure = target->window->comm->failure;
    // Send first and record afterwards: no reply can arrive before the next poll.
    bool has_left = !failure && !peer->failure && send_now(target, message);
    keep_first_error(&failure, peer->failure);
    if (has_left && !failure && !message->header.asks && !message->request && !owned)
        return;
    struct rma_operation *operation = operation_new(target, message->request, owned);
    if (!failure && message->header.asks)
        expect_reply(operation, message);
    if (!failure && !has_left)
        send_later(operation, message);
    finish_step(operation, failure);
}

static void send_type_description(struct window_member *target, struct datatype *target_type)
{
    // The last datatype sent is recognised by its address, so retain it, or a new one could reuse that.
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
    struct outgoing *outgoing = &target->outgoing;
    if (is_granted(&awaited))
        return;
    if (outgoing->asked < outgoing->grant) {
        outgoing->unconfirmed = false;
        send_packet(target, &(struct rma_message){.header = rma_header_for(target->window, RMA_FLUSH)}, NULL);
        outgoing->grant = outgoing->asked; // unchanged if the target has failed, which ends the wait
    }
    engine_wait(&(struct wait){.is_over = is_granted, .describe = describe, .subject = &awaited});
}

// The target must buffer every access that arrives before it grants the lock, so only a few short ones may.
static bool may_precede_grant(const struct window_member *target, const struct rma_message *message)
{
    return !rma_follows_lock(message->header.kind) || message->header.kind == RMA_FLUSH ||
           (message->payload.bytes <= SEND_NOW_BYTES_MAX &&
            target->outgoing.packets - target->packets_at_lock < BEFORE_GRANT_MAX);
}

static bool has_room(void *subject)
{
    return ((struct origin_wait *)subject)->target->outgoing.operations <= UNFINISHED_MAX / 2;
}

static void count_write(struct outgoing *outgoing)
{
    outgoing->writes += outgoing->writes < 2;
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
    struct rma_header *header = &message->header;
    bool writes = header->kind == RMA_PUT || header->kind == RMA_UPDATE;
    if (writes) {
        header->asks = header->is_revocable || origin_expects_flush(target, message);
        count_write(outgoing);
    }
    // A revocable request may be withdrawn, so its reply cannot be relied on to confirm earlier writes.
    if (!header->is_revocable && (writes || header->asks))
        outgoing->unconfirmed = !header->asks;
    send_packet(target, message, NULL);
}

static void note_result(const struct window_member *target, int64_t offset, struct buffer result)
{
    polling_note_access(hash_mix((uint64_t)target->rank, (uint64_t)offset), result);
}

void origin_note_copy(struct window_member *target, const struct rma_message *message)
{
    make_way(target);
    if (message->header.kind == RMA_PUT)
        count_write(&target->outgoing);
    else
        note_result(target, message->header.offset, message->result);
    if (message->request)
        request_complete(message->request, take_error(target));
}

static void on_rdma_done(void *subject, status result)
{
    struct rma_operation *operation = subject;
    operation->target->outgoing.rdma_done++;
    blocked_windows.packets_received++;
    note_result(operation->target, operation->result_offset, operation->result);
    finish_step(operation, result);
}

void origin_start_rdma(struct window_member *target, struct rdma_region *memory,
                       const struct rma_message *message)
{
    origin_await_grant(target);
    make_way(target);
    struct plain_access access = plain_access_of(message);
    struct rma_operation *operation = operation_new(target, message->request, NULL);
    target->outgoing.rdma_started++;
    operation->result_offset = access.offset;
    if (access.puts)
        keep_short_input(operation, &access.data);
    else
        operation->result = access.data;
    rdma_start(memory, &(struct rdma_transfer){access.puts, access.data.base, access.offset,
                                               access.data.bytes, on_rdma_done, operation});
}

static bool has_no_rdma_update(void *subject)
{
    const struct outgoing *outgoing = &((struct origin_wait *)subject)->target->outgoing;
    return outgoing->rdma_done >= outgoing->rdma_update;
}

void origin_await_rdma_update(struct window_member *target)
{
    struct origin_wait awaited = {.target = target, .what = "for an access to"};
    engine_wait(&(struct wait){.is_over = has_no_rdma_update, .describe = describe, .subject = &awaited});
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
    target->outgoing.unconfirmed = true;
    target->outgoing.grant = target->outgoing.asked + 1;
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
    target->outgoing.revocable.burst = 0;
    if (!has_caught_up(&awaited))
        engine_wait(&(struct wait){.is_over = has_caught_up, .describe = describe, .subject = &awaited});
    return take_error(target);
}

static struct rma_operation *oldest_awaiting_reply(const struct window_member *target)
{
    const struct list *awaiting_reply = &target->outgoing.awaiting_reply;
    return list_is_empty(awaiting_reply) ? NULL
                                         : container_of(awaiting_reply->next, struct rma_operation, link);
}

static void close_revocable(struct rma_operation *operation)
{
    struct revocable_state *revocable = &operation->target->outgoing.revocable;
    revocable->open--;
    revocable->open_bytes -= operation->access.data.bytes;
    // A withdrawn put may still be in the outbox. Empty its payload, since the program may now free the data.
    operation->desc.payload.bytes = 0;
}

static void on_reply(void *subject, status result)
{
    struct rma_operation *operation = subject;
    list_remove(&operation->link);
    operation->target->outgoing.replied++;
    if (operation->result.bytes > 0)
        note_result(operation->target, operation->result_offset, operation->result);
    if (operation->is_revocable)
        close_revocable(operation);
    finish_step(operation, result);
}

const struct plain_access *origin_oldest_revocable(const struct window_member *target)
{
    const struct rma_operation *operation = oldest_awaiting_reply(target);
    return operation && operation->is_revocable ? &operation->access : NULL;
}

void origin_end_oldest(struct window_member *target, status result)
{
    on_reply(oldest_awaiting_reply(target), result);
}

void origin_receive(struct window_member *target, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    struct rma_operation *operation = oldest_awaiting_reply(target);
    if (header->kind == RMA_REPLY) {
        if (operation) {
            operation->has_reply = true;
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
        if (!container_of(link, struct rma_operation, link)->has_reply)
            on_reply(container_of(link, struct rma_operation, link), failure);
}
