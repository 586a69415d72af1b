#include "rma/batch.h"

#include "base/memory.h"
#include "rma/lock.h"

enum { WRITES_SENT_AT_ONCE = 2, PAYLOAD_BYTES_MAX = 256, BATCH_BYTES_MAX = 8192 };

// The payload follows, padded to a multiple of 8 bytes.
struct batched_packet {
    struct rma_header header;
    int64_t bytes;
};

struct batch {
    struct batch *next;
    struct peer *peer;
    const struct window_member *locked; // the target whose lock request is in the batch, or NULL
    int writes;
    int64_t bytes;
    char *data; // NULL until a packet has to wait
};

static struct map by_peer;
static struct batch *batches;

static const struct rma_header batch_header = {.kind = RMA_BATCH};

static void batch_empty(struct batch *batch)
{
    packets_beside_origins += batch->bytes > 0;
    batch->bytes = 0;
    batch->locked = NULL;
}

static void batch_send(struct batch *batch)
{
    if (batch->bytes > 0)
        peer_send_copy(batch->peer, PACKET_RMA, &batch_header, sizeof batch_header, batch->data,
                       (size_t)batch->bytes);
    batch_empty(batch);
}

static void send_all(UNUSED struct task *task)
{
    while (batches) {
        SCOPED struct batch *batch = batches;
        batches = batch->next;
        map_remove(&by_peer, (uintptr_t)batch->peer);
        batch_send(batch);
        free(batch->data);
    }
}

static struct task sending = {.run = send_all, .on_any_thread = true};

void batches_send(void)
{
    engine_unqueue(&sending);
    send_all(NULL);
}

static int64_t room_for(const struct buffer *payload)
{
    return (int64_t)sizeof(struct batched_packet) + round_up(payload->bytes, 8);
}

static void batch_add(struct batch *batch, const struct rma_header *header, const struct buffer *payload)
{
    int64_t bytes = room_for(payload);
    if (batch->bytes + bytes > BATCH_BYTES_MAX)
        batch_send(batch);
    if (!batch->data)
        batch->data = allocate(BATCH_BYTES_MAX);
    struct batched_packet *packet = memset(batch->data + batch->bytes, 0, (size_t)bytes);
    *packet = (struct batched_packet){*header, payload->bytes};
    buffer_read(payload, 0, packet + 1, payload->bytes);
    batch->bytes += bytes;
}

static struct batch *batch_for(const struct window_member *target)
{
    return batches ? map_get(&by_peer, (uintptr_t)member_peer(target)) : NULL;
}

bool batch_holds_lock(const struct window_member *target)
{
    const struct batch *batch = batch_for(target);
    return batch && batch->locked == target;
}

static bool may_wait_behind_lock(const struct rma_header *header)
{
    return header->kind == RMA_FLUSH || header->kind == RMA_FETCH || header->kind == RMA_PUT ||
           header->kind == RMA_UPDATE ||
           (header->kind == RMA_GET && !header->has_type && header->bytes <= SHORT_REPLY_BYTES);
}

bool batch_take(const struct window_member *target, const struct rma_header *header,
                const struct buffer *payload)
{
    struct peer *peer = member_peer(target);
    struct batch *batch = batch_for(target);
    bool is_short = payload->bytes <= PAYLOAD_BYTES_MAX, locks = header->kind == RMA_LOCK;
    bool writes = !header->asks && (header->kind == RMA_PUT || header->kind == RMA_UPDATE);
    bool may_wait =
        is_short && (locks || writes || (batch && batch->locked == target && may_wait_behind_lock(header)));
    if (!batch && may_wait) {
        batch = batches = duplicate(&(struct batch){.next = batches, .peer = peer}, sizeof *batch);
        map_put(&by_peer, (uintptr_t)peer, batch);
        engine_queue(&sending);
    }
    if (!batch)
        return false;
    bool joins = is_short && (batch->bytes > 0 || (may_wait && (locks || !epoch_is_passive(header->epoch) ||
                                                                batch->writes++ >= WRITES_SENT_AT_ONCE)));
    if (joins)
        batch_add(batch, header, payload);
    if (locks)
        batch->locked = target;
    if (joins && !may_wait) {
        // This packet must not wait. If the batch cannot leave at once, take the packet out again: sent by
        // itself, it gets an rma_operation by which the origin can wait for its departure.
        joins = peer_send_now(peer, PACKET_RMA, &batch_header, sizeof batch_header, batch->data,
                              (size_t)batch->bytes);
        if (joins)
            batch_empty(batch);
        else
            batch->bytes -= room_for(payload);
    }
    if (!may_wait)
        batch_send(batch);
    packets_beside_origins -= joins;
    return joins;
}

struct arriving_batch {
    struct peer *from;
    packet_handler *handler;
    int64_t bytes;
    _Alignas(8) char data[];
};

static void on_arrived(void *subject, status result)
{
    SCOPED struct arriving_batch *batch = subject;
    for (int64_t at = 0; !result && batch->bytes - at >= (int64_t)sizeof(struct batched_packet);) {
        const struct batched_packet *packet = (const void *)(batch->data + at);
        at += sizeof *packet;
        if (packet->bytes < 0 || packet->bytes > batch->bytes - at)
            return;
        batch->handler(batch->from, &(struct packet){&packet->header, sizeof packet->header, packet + 1,
                                                     packet->bytes, packet->bytes});
        at += round_up(packet->bytes, 8);
    }
}

void batch_receive(struct peer *from, const struct packet *packet, packet_handler *handler)
{
    if (packet->bytes > BATCH_BYTES_MAX)
        return;
    struct arriving_batch *batch = allocate(sizeof *batch + (size_t)packet->bytes);
    *batch = (struct arriving_batch){from, handler, packet->bytes};
    struct buffer room = buffer_of_bytes(batch->data, packet->bytes);
    peer_receive_into(from, packet, &room, on_arrived, batch);
}
