#include "rma/target.h"

#include "base/memory.h"
#include "base/settings.h"
#include "engine/blocked.h"
#include "rma/batch.h"
#include "rma/lock.h"
#include "rma/rdma.h"
#include "rma/revocable.h"
#include "rma/span.h"
#include "rma/update.h"

// ---- Replies

static void send_header(struct window_member *origin, const struct rma_header *header)
{
    packets_beside_origins++;
    peer_send_copy(member_peer(origin), PACKET_RMA, header, sizeof *header, NULL, 0);
}

static void reply_with_copy(struct window_member *origin, const void *data, int64_t bytes)
{
    struct rma_header header = rma_header_for(origin->window, RMA_REPLY);
    packets_beside_origins++;
    peer_send_copy(member_peer(origin), PACKET_RMA, &header, REPLY_HEADER_BYTES, data, (size_t)bytes);
}

static void confirm(struct window_member *origin)
{
    reply_with_copy(origin, NULL, 0);
}

static void on_reply_sent(struct send_descriptor *desc, UNUSED status result)
{
    buffer_release(&desc->payload);
    free(desc);
}

// Takes over `desc`, whose payload is set.
static void reply_with_desc(struct window_member *origin, struct send_descriptor *desc, bool is_stable)
{
    struct rma_header header = rma_header_for(origin->window, RMA_REPLY);
    desc_set_header(desc, PACKET_RMA, &header, REPLY_HEADER_BYTES);
    desc->is_both_ways = origin->outgoing.operations > 0;
    desc->is_stable = is_stable;
    desc->done = on_reply_sent;
    buffer_retain(&desc->payload);
    packets_beside_origins++;
    peer_send(member_peer(origin), desc);
}

// ---- Checks

static bool is_exposed_to(const struct window_member *origin, enum epoch epoch)
{
    if (epoch == EPOCH_FENCE)
        return origin->window->exposed_by_fence;
    if (epoch == EPOCH_STARTED)
        return origin->incoming.posted;
    if (epoch == EPOCH_UNCHECKED || epoch == EPOCH_NONE)
        return epoch == EPOCH_UNCHECKED;
    // A local member takes the lock by itself, and has checked its own epoch. Reading the lock here would
    // take its cache line from that member.
    return origin->incoming.lock == epoch || window_is_local(origin->window, origin->rank);
}

// Checks range and epoch. Sets `memory` to that of the whole access, or sends a refusal and returns false.
static bool admit(struct window_member *origin, const struct rma_header *header, struct buffer *memory)
{
    const struct window *window = origin->window;
    const struct datatype *type = header->has_type ? origin->incoming.target_type : &builtin_types[TYPE_BYTE];
    struct rma_span span = {header->offset, header->bytes};
    int64_t bytes = 0;
    bool inside = type && header->count >= 0 && !__builtin_mul_overflow(header->count, type->size, &bytes) &&
                  header->start >= 0 && header->bytes >= 0 && header->bytes <= bytes - header->start &&
                  span_is_exposed(window, header->offset, header->count, type, &span);
    if (inside && is_exposed_to(origin, header->epoch)) {
        *memory =
            buffer_of((void *)((uintptr_t)window->base + (uintptr_t)header->offset), header->count, type);
        return true;
    }
    struct rma_header refusal = rma_header_for(window, inside ? RMA_OUTSIDE_EPOCH : RMA_OUTSIDE_WINDOW);
    refusal.asks = header->asks;
    refusal.offset = span.first;
    refusal.bytes = span.bytes;
    send_header(origin, &refusal);
    return false;
}

static bool is_sound_update(const struct rma_header *header, int64_t operand_bytes)
{
    if (header->element >= TYPE_COUNT_ALL || header->bytes > UPDATE_PART_BYTES_ON_FABRIC)
        return false;
    const struct datatype *element = &builtin_types[header->element];
    if (header->op == OP_COMPARE_AND_SWAP)
        return header->kind == RMA_FETCH && !header->has_type && header->bytes == element->size &&
               element->size <= ELEMENT_BYTES_MAX && operand_bytes == 2 * element->size;
    return header->op < OP_COUNT_ALL && element->size > 0 && operand_bytes <= header->bytes &&
           (header->op == OP_REPLACE || header->op == OP_NO_OP ||
            op_kernel(&builtin_ops[header->op], element));
}

// ---- Accesses

// `origin` is NULL unless the put asked for a reply.
static void confirm_put(void *origin, status result)
{
    if (origin && result == OK)
        confirm(origin);
}

static void serve_put(struct window_member *origin, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    struct buffer memory;
    if (admit(origin, header, &memory))
        peer_receive_into(member_peer(origin), packet, &memory, confirm_put, header->asks ? origin : NULL);
}

static void serve_get(struct window_member *origin, const struct rma_header *header)
{
    struct buffer memory;
    if (!admit(origin, header, &memory))
        return;
    if (!memory.layout && memory.bytes <= SHORT_REPLY_BYTES) {
        reply_with_copy(origin, memory.base, memory.bytes);
        return;
    }
    // The origin's epoch lasts until it has the data. Only a failed window can be freed before that.
    struct send_descriptor desc = {.payload = memory};
    reply_with_desc(origin, duplicate(&desc, sizeof desc), !settings.fault_tolerance);
}

static void serve_key(struct window_member *origin)
{
    const struct memory_key *key = rdma_own_key(origin->window);
    reply_with_copy(origin, key, key ? (int64_t)memory_key_bytes(key) : 0);
}

static void serve_update(struct window_member *origin, struct rma_header header, const void *operand,
                         int64_t bytes)
{
    struct buffer memory;
    if (!is_sound_update(&header, bytes))
        header.count = -1;
    if (!admit(origin, &header, &memory))
        return;
    struct slice slice;
    struct buffer part = part_of(&memory, header.start, header.bytes, &slice);
    struct update update = {header.op, &builtin_types[header.element], buffer_of_bytes(operand, bytes), {0}};
    struct window_member *self = origin->window->self;
    if (header.kind == RMA_UPDATE) {
        update_apply(&update, self, &part);
        if (header.asks)
            confirm(origin);
    } else if (part.bytes <= SHORT_REPLY_BYTES) {
        char old[SHORT_REPLY_BYTES];
        update.result = buffer_of_bytes(old, part.bytes);
        update_apply(&update, self, &part);
        reply_with_copy(origin, old, part.bytes);
    } else {
        struct send_descriptor *desc = allocate(sizeof *desc + (size_t)part.bytes);
        desc->payload = update.result = buffer_of_bytes(desc + 1, part.bytes);
        update_apply(&update, self, &part);
        reply_with_desc(origin, desc, false);
    }
}

// If the datatype cannot be rebuilt, `target_type` is NULL, and the accesses that need it are refused.
static void set_target_type(struct window_member *origin, const void *serial, int64_t bytes)
{
    if (origin->incoming.target_type)
        object_drop_handle(&origin->incoming.target_type->object);
    if (!serial || datatype_deserialize(serial, (size_t)bytes, &origin->incoming.target_type) != OK)
        origin->incoming.target_type = NULL;
}

// ---- Packets that are buffered until their whole payload is here, or their origin has its lock

struct staged_packet {
    struct list link;
    struct window_member *origin;
    struct rma_header header;
    int64_t bytes;
    _Alignas(max_align_t) char payload[];
};

static void serve(struct window_member *member, const struct packet *packet);

static bool must_await_lock(const struct window_member *origin, const struct rma_header *header)
{
    return rma_follows_lock(header->kind) && lock_keeps_waiting(origin);
}

static void serve_staged(struct staged_packet *staged)
{
    serve(staged->origin, &(struct packet){&staged->header, sizeof staged->header, staged->payload,
                                           staged->bytes, staged->bytes});
    free(staged);
}

static void on_staged(void *subject, status result)
{
    struct staged_packet *staged = subject;
    if (result != OK)
        free(staged);
    else if (must_await_lock(staged->origin, &staged->header))
        list_append(&staged->origin->incoming.backlog, &staged->link);
    else
        serve_staged(staged);
}

static void stage(struct window_member *origin, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    struct staged_packet *staged = allocate(sizeof *staged + (size_t)packet->bytes);
    *staged = (struct staged_packet){.origin = origin, .header = *header, .bytes = packet->bytes};
    struct buffer payload = buffer_of_bytes(staged->payload, packet->bytes);
    peer_receive_into(member_peer(origin), packet, &payload, on_staged, staged);
}

void target_serve_backlog(struct window_member *origin)
{
    list_each_safely(link, &origin->incoming.backlog) {
        list_remove(link);
        serve_staged(container_of(link, struct staged_packet, link));
    }
}

// ---- All packets

static void serve(struct window_member *member, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    bool needs_whole =
        header->kind == RMA_DATATYPE || header->kind == RMA_UPDATE || header->kind == RMA_FETCH;
    if ((needs_whole && packet->present < packet->bytes) || must_await_lock(member, header)) {
        stage(member, packet);
        return;
    }
    switch ((enum rma_kind)header->kind) {
    case RMA_PUT: serve_put(member, packet); break;
    case RMA_GET: serve_get(member, header); break;
    case RMA_DATATYPE: set_target_type(member, packet->data, packet->bytes); break;
    case RMA_UPDATE:
    case RMA_FETCH: serve_update(member, *header, packet->data, packet->bytes); break;
    case RMA_KEY: serve_key(member); break;
    case RMA_FLUSH: confirm(member); break;
    case RMA_LOCK: lock_for_origin(member, header->epoch == EPOCH_EXCLUSIVE); break;
    case RMA_UNLOCK: unlock_for_origin(member); break;
    case RMA_POST: member->incoming.posts++; break;
    case RMA_FENCE: member->incoming.fences++; break;
    case RMA_COMPLETE: member->incoming.posted = false; break;
    case RMA_REPLY:
    case RMA_OUTSIDE_WINDOW:
    case RMA_OUTSIDE_EPOCH: origin_receive(member, packet); break;
    case RMA_BATCH: break;
    }
}

// The window may already be freed, since an origin does not wait for its unlock to arrive.
static void serve_for_window(struct peer *from, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    struct window *window = window_with_context(header->context);
    if (!window || window->comm->failure || header->rank < 0 || header->rank >= window->size ||
        comm_peer(window->comm, header->rank) != from)
        return;
    blocked_windows.was_asked |= header->kind < RMA_REPLY;
    struct window_member *member = window_member(window, header->rank);
    from->more_is_awaited = header->kind <= RMA_UPDATE && !header->asks;
    if (!header->is_revocable || revocable_take(member))
        serve(member, packet);
}

void target_on_packet(struct peer *from, const struct packet *packet)
{
    const struct rma_header *header = packet->header;
    if (packet->header_bytes < REPLY_HEADER_BYTES ||
        (header->kind != RMA_REPLY && packet->header_bytes < sizeof *header))
        return;
    blocked_windows.packets_received++;
    if (header->kind == RMA_BATCH)
        batch_receive(from, packet, serve_for_window);
    else
        serve_for_window(from, packet);
}

static void lose_peer(struct window *window, void *subject)
{
    const struct peer *peer = subject;
    int rank = group_rank_of(window->comm->group, peer->process);
    if (rank != MPI_UNDEFINED && window->members[rank]) {
        origin_lose(window->members[rank], peer->failure);
        unlock_for_origin(window->members[rank]);
    }
}

void target_on_peer_failed(struct peer *peer)
{
    if (peer->endpoint == &main_endpoint)
        window_each(lose_peer, peer);
}

void target_forget(struct window_member *origin)
{
    set_target_type(origin, NULL, 0);
    list_remove(&origin->incoming.link);
    list_each_safely(link, &origin->incoming.backlog)
        free(container_of(link, struct staged_packet, link));
}
