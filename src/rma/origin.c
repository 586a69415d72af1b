#include "rma/origin.h"

#include "base/memory.h"
#include "rma/lock.h"
#include "rma/polling.h"
#include "rma/span.h"
#include "rma/update.h"

enum { UNFINISHED_MAX = 256, BEFORE_GRANT_MAX = 8, SEND_NOW_BYTES_MAX = 8192 };

// A packet that has not left, or has no answer yet.
struct operation {
    struct send_descriptor desc;
    struct member *target;
    struct list link; // among the unanswered
    struct buffer result;
    int64_t result_offset; // in the window
    struct slice payload_slice, result_slice;
    struct request *request;
    int steps_left;
    void *owned;                               // goes with the operation
    char short_payload[2 * ELEMENT_BYTES_MAX]; // the operand of a single element may be on a stack
};

static status take_error(struct member *target)
{
    status error = target->outgoing.error;
    target->outgoing.error = OK;
    return error;
}

static void finish_step(struct operation *operation, status error)
{
    struct member *target = operation->target;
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
    struct operation *operation = container_of(desc, struct operation, desc);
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

static void send_later(struct operation *operation, const struct dispatch *dispatch)
{
    const struct rma_header *header = &dispatch->header;
    struct buffer payload =
        part_of(&dispatch->payload, header->start, payload_limit(header), &operation->payload_slice);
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

static bool send_now(struct member *target, const struct dispatch *dispatch)
{
    struct slice slice;
    const struct rma_header *header = &dispatch->header;
    struct buffer payload = part_of(&dispatch->payload, header->start, payload_limit(header), &slice);
    return !payload.layout && payload.bytes <= SEND_NOW_BYTES_MAX &&
           peer_send_now(member_peer(target), PACKET_RMA, header, sizeof *header, payload.base,
                         (size_t)payload.bytes);
}

static void expect_answer(struct operation *operation, const struct dispatch *dispatch)
{
    const struct rma_header *header = &dispatch->header;
    operation->result = part_of(&dispatch->result, header->start, header->bytes, &operation->result_slice);
    operation->result_offset = header->offset;
    buffer_retain(&operation->result);
    operation->steps_left++;
    operation->target->outgoing.asked++;
    list_append(&operation->target->outgoing.unanswered, &operation->link);
}

// Takes over `owned`.
static void send_packet(struct member *target, const struct dispatch *dispatch, void *owned)
{
    struct operation *operation = allocate(sizeof *operation);
    *operation =
        (struct operation){.target = target, .request = dispatch->request, .steps_left = 1, .owned = owned};
    target->outgoing.operations++;
    target->outgoing.packets++;
    status failure = member_peer(target)->failure;
    if (!failure) {
        if (dispatch->header.asks)
            expect_answer(operation, dispatch);
        if (!send_now(target, dispatch))
            send_later(operation, dispatch);
    }
    finish_step(operation, failure);
}

static void send_shape(struct member *target, struct datatype *shape)
{
    // Holding the datatype keeps another from taking its address.
    object_retain(&shape->object);
    if (target->outgoing.shape)
        object_release(&target->outgoing.shape->object);
    target->outgoing.shape = shape;
    size_t bytes = 0;
    void *serial = datatype_serialize(shape, &bytes);
    send_packet(target,
                &(struct dispatch){.header = rma_header_for(target->window, RMA_SHAPE),
                                   .payload = buffer_of_bytes(serial, (int64_t)bytes)},
                serial);
}

struct awaited {
    const struct member *target;
    const char *what;
    uint64_t sent, asked, launched;
};

static bool is_granted(void *subject)
{
    const struct outgoing *outgoing = &((struct awaited *)subject)->target->outgoing;
    return outgoing->answered >= outgoing->grant;
}

static void describe(void *subject, FILE *out)
{
    const struct awaited *awaited = subject;
    const struct member *target = awaited->target;
    fprintf(out, "%s rank %d, %s",
            is_granted(subject) ? awaited->what : lock_wanted(target->outgoing.wants_exclusive), target->rank,
            window_label(target->window));
}

void origin_await_grant(struct member *target)
{
    struct awaited awaited = {.target = target, .what = "for"};
    if (!is_granted(&awaited))
        engine_wait(&(struct wait){.is_over = is_granted, .describe = describe, .subject = &awaited});
}

// A target keeps copies of what comes before the grant.
static bool may_precede_grant(const struct member *target, const struct dispatch *dispatch)
{
    return !rma_is_access(dispatch->header.kind) ||
           (dispatch->payload.bytes <= SEND_NOW_BYTES_MAX &&
            target->outgoing.packets - target->packets_at_lock < BEFORE_GRANT_MAX);
}

static bool has_room(void *subject)
{
    return ((struct awaited *)subject)->target->outgoing.operations <= UNFINISHED_MAX / 2;
}

// A program that flushed its last write alone will probably flush this one, so it asks for its own answer.
static void note_write(struct outgoing *outgoing, struct dispatch *dispatch)
{
    dispatch->header.asks = outgoing->flushes_each && outgoing->writes == 0 && !dispatch->request;
    outgoing->writes += outgoing->writes < 2;
    outgoing->unconfirmed = true;
}

static void make_way(struct member *target)
{
    struct outgoing *outgoing = &target->outgoing;
    if (outgoing->operations >= UNFINISHED_MAX)
        engine_wait(&(struct wait){.is_over = has_room,
                                   .describe = describe,
                                   .subject = &(struct awaited){.target = target, .what = "for room at"}});
    if (!outgoing->contacted) {
        outgoing->contacted = true;
        outgoing->next_contacted = target->window->contacted;
        target->window->contacted = target;
    }
}

void origin_send(struct member *target, struct dispatch *dispatch)
{
    struct outgoing *outgoing = &target->outgoing;
    if (!may_precede_grant(target, dispatch))
        origin_await_grant(target);
    make_way(target);
    if (dispatch->shape && dispatch->shape != outgoing->shape)
        send_shape(target, dispatch->shape);
    if (dispatch->header.kind == RMA_PUT || dispatch->header.kind == RMA_UPDATE)
        note_write(outgoing, dispatch);
    if (dispatch->header.asks)
        outgoing->unconfirmed = false;
    send_packet(target, dispatch, NULL);
}

static void on_landed(void *subject, status result)
{
    struct operation *operation = subject;
    operation->target->outgoing.landed++;
    finish_step(operation, result);
}

void origin_transfer(struct member *target, struct distant_memory *memory, const struct dispatch *dispatch)
{
    origin_await_grant(target);
    make_way(target);
    bool puts = dispatch->header.kind == RMA_PUT;
    const struct buffer *local = puts ? &dispatch->payload : &dispatch->result;
    struct operation *operation = allocate(sizeof *operation);
    *operation = (struct operation){.target = target, .request = dispatch->request, .steps_left = 1};
    target->outgoing.operations++;
    target->outgoing.launched++;
    distant_memory_transfer(memory, &(struct distant_transfer){puts, local->base, dispatch->header.offset,
                                                               smaller(local->bytes, dispatch->header.bytes),
                                                               on_landed, operation});
}

void origin_signal(struct member *target, enum rma_kind kind, enum epoch epoch)
{
    struct dispatch dispatch = {.header = rma_header_for(target->window, kind)};
    dispatch.header.epoch = epoch;
    origin_send(target, &dispatch);
}

void origin_ask_for_lock(struct member *target, bool exclusive)
{
    origin_signal(target, RMA_LOCK, exclusive ? EPOCH_EXCLUSIVE : EPOCH_SHARED);
    target->outgoing.grant = target->outgoing.asked;
    target->outgoing.wants_exclusive = exclusive;
}

// ---- Completion

void origin_confirm(struct member *target)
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
    const struct awaited *awaited = subject;
    const struct outgoing *outgoing = &awaited->target->outgoing;
    return outgoing->departed >= awaited->sent && outgoing->answered >= awaited->asked &&
           outgoing->landed >= awaited->launched;
}

status origin_await(struct member *target, const char *what)
{
    struct awaited awaited = {target, what, target->outgoing.sent, target->outgoing.asked,
                              target->outgoing.launched};
    engine_wait(&(struct wait){.is_over = has_caught_up, .describe = describe, .subject = &awaited});
    return take_error(target);
}

static struct operation *oldest_unanswered(const struct member *target)
{
    const struct list *unanswered = &target->outgoing.unanswered;
    return list_is_empty(unanswered) ? NULL : container_of(unanswered->next, struct operation, link);
}

static void on_answered(void *subject, status result)
{
    struct operation *operation = subject;
    list_remove(&operation->link);
    operation->target->outgoing.answered++;
    if (operation->result.bytes > 0)
        polling_note_access(hash_mix((uint64_t)operation->target->rank, (uint64_t)operation->result_offset),
                            operation->result);
    finish_step(operation, result);
}

void origin_receive(struct member *target, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    struct operation *operation = oldest_unanswered(target);
    if (header->kind == RMA_ANSWER) {
        if (operation)
            peer_receive_into(member_peer(target), packet, &operation->result, on_answered, operation);
        return;
    }
    struct span span = {header->offset, header->bytes};
    keep_first_error(&target->outgoing.error,
                     header->kind == RMA_OUTSIDE_WINDOW
                         ? span_outside_window(target, span)
                         : span_outside_epoch(target, span, "the target has not exposed its window"));
    if (operation && header->asks)
        on_answered(operation, OK);
}

void origin_lose(struct member *target, status failure)
{
    list_each_safely(link, &target->outgoing.unanswered)
        on_answered(container_of(link, struct operation, link), failure);
}
