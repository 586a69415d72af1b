#include "rma/batch.h"

#include "base/memory.h"

enum { WRITES_SENT_AT_ONCE = 2, PAYLOAD_BYTES_MAX = 256, BATCH_BYTES_MAX = 8192 };

// The payload follows, padded to a multiple of 8 bytes.
struct batched_packet {
    struct rma_header header;
    int64_t bytes;
};

struct batch {
    struct batch *next;
    struct peer *peer;
    int writes;
    int64_t bytes;
    char *data; // NULL until a write has to wait
};

static struct map by_peer;
static struct batch *batches;

static void batch_send(struct batch *batch)
{
    struct rma_header header = {.kind = RMA_BATCH};
    if (batch->bytes > 0)
        peer_send_copy(batch->peer, PACKET_RMA, &header, sizeof header, batch->data, (size_t)batch->bytes);
    batch->bytes = 0;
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

static void batch_add(struct batch *batch, const struct rma_header *header, const struct buffer *payload)
{
    int64_t bytes = (int64_t)sizeof(struct batched_packet) + round_up(payload->bytes, 8);
    if (batch->bytes + bytes > BATCH_BYTES_MAX)
        batch_send(batch);
    if (!batch->data)
        batch->data = allocate(BATCH_BYTES_MAX);
    struct batched_packet *packet = memset(batch->data + batch->bytes, 0, (size_t)bytes);
    *packet = (struct batched_packet){*header, payload->bytes};
    buffer_read(payload, 0, packet + 1, payload->bytes);
    batch->bytes += bytes;
}

bool batch_take(struct peer *peer, const struct rma_header *header, const struct buffer *payload)
{
    bool is_short = payload->bytes <= PAYLOAD_BYTES_MAX;
    bool may_wait = is_short && !header->asks && header->epoch == EPOCH_UNCHECKED &&
                    (header->kind == RMA_PUT || header->kind == RMA_UPDATE);
    struct batch *batch = batches ? map_get(&by_peer, (uintptr_t)peer) : NULL;
    if (!batch && may_wait) {
        batch = batches = duplicate(&(struct batch){.next = batches, .peer = peer}, sizeof *batch);
        map_put(&by_peer, (uintptr_t)peer, batch);
        engine_queue(&sending);
    }
    if (!batch)
        return false;
    bool joins = is_short && (batch->bytes > 0 || (may_wait && batch->writes++ >= WRITES_SENT_AT_ONCE));
    if (joins)
        batch_add(batch, header, payload);
    if (!may_wait)
        batch_send(batch);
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
