#include "transport/rdma_packets.h"

#include "base/memory.h"
#include "transport/fabric.h"
#include "transport/tcp/tcp.h"

// A shorter stripe saves less than its request costs.
enum { STRIPE_BYTES_MIN = 96 << 10 };

// The header of PACKET_RDMA.
struct rdma_header {
    enum { RDMA_PUT, RDMA_GET, RDMA_REPLY } kind;
    uint64_t request_id, memory_id;
    int64_t offset, bytes;
};

// A stripe takes two steps, in either order: its request leaves, and its reply arrives.
struct packet_transfer {
    struct peer *peer;
    struct rdma_transfer whole;
    int steps_left;
    status error;
    struct packet_stripe {
        struct packet_transfer *transfer;
        struct peer *rail;
        struct send_descriptor request;
        struct buffer room; // for the reply
    } stripes[];
};

static struct {
    struct map served, unanswered; // memory and stripes, by their ids
    uint64_t last_id;
} transfers;

// ---- At the target

void rdma_packets_serve(struct served_memory *memory)
{
    memory->id = ++transfers.last_id;
    map_put(&transfers.served, memory->id, memory);
}

void rdma_packets_withdraw(const struct served_memory *memory)
{
    map_remove(&transfers.served, memory->id);
}

struct rdma_reply {
    struct send_descriptor desc;
    struct peer *origin;
};

static void free_reply(struct send_descriptor *desc, UNUSED status result)
{
    free(container_of(desc, struct rdma_reply, desc));
}

static void send_reply(void *subject, UNUSED status result)
{
    struct rdma_reply *reply = subject;
    peer_send(reply->origin, &reply->desc);
}

static void serve(struct peer *origin, const struct packet *packet)
{
    const struct rdma_header *header = packet->header;
    const struct served_memory *memory = map_get(&transfers.served, header->memory_id);
    if (!memory || header->offset < 0 || header->bytes < 0 ||
        header->bytes > memory->bytes - header->offset || (header->kind == RDMA_PUT && !memory->writable)) {
        fabric_lose(origin, "TCP", "it asked for memory that is not open to it");
        return;
    }
    struct buffer part = buffer_of_bytes(memory->start + header->offset, header->bytes);
    struct rdma_reply *reply = allocate(sizeof *reply);
    *reply = (struct rdma_reply){.desc.done = free_reply, .origin = origin};
    desc_set_header(&reply->desc, PACKET_RDMA,
                    &(struct rdma_header){.kind = RDMA_REPLY, .request_id = header->request_id},
                    sizeof *header);
    if (header->kind == RDMA_PUT) {
        peer_receive_into(origin, packet, &part, send_reply, reply);
        return;
    }
    reply->desc.payload = part;
    reply->desc.is_stable = !memory->writable;
    reply->desc.is_zero_copy = reply->desc.is_stable && reply->desc.payload.bytes >= ZERO_COPY_BYTES_MIN;
    send_reply(reply, OK);
}

// ---- At the origin

static void finish_step(void *subject, status result)
{
    struct packet_transfer *transfer = subject;
    keep_first_error(&transfer->error, result);
    if (--transfer->steps_left > 0)
        return;
    main_worker->traffic.packets_received++;
    transfer->whole.done(transfer->whole.subject, transfer->error);
    free(transfer);
}

static void on_request_sent(struct send_descriptor *desc, status result)
{
    finish_step(container_of(desc, struct packet_stripe, request)->transfer, result);
}

static void prepare_stripe(struct packet_transfer *transfer, uint64_t memory_id, int index, int count)
{
    const struct rdma_transfer *whole = &transfer->whole;
    struct packet_stripe *stripe = &transfer->stripes[index];
    struct rdma_stripe part = rdma_stripe_of(whole->bytes, index, count);
    struct rdma_header header = {whole->puts ? RDMA_PUT : RDMA_GET, ++transfers.last_id, memory_id,
                                 whole->offset + part.offset, part.bytes};
    *stripe =
        (struct packet_stripe){transfer, tcp_rail(transfer->peer, index), .request.done = on_request_sent};
    desc_set_header(&stripe->request, PACKET_RDMA, &header, sizeof header);
    *(whole->puts ? &stripe->request.payload : &stripe->room) =
        buffer_of_bytes(whole->local + part.offset, part.bytes);
    map_put(&transfers.unanswered, header.request_id, stripe);
}

void rdma_packets_start(struct peer *peer, uint64_t memory_id, const struct rdma_transfer *whole)
{
    if (peer->failure) {
        whole->done(whole->subject, peer->failure);
        return;
    }
    int count = (int)larger(1, smaller(tcp_rail_count(peer), whole->bytes / STRIPE_BYTES_MIN));
    struct packet_transfer *transfer = allocate(sizeof *transfer + (size_t)count * sizeof *transfer->stripes);
    *transfer = (struct packet_transfer){peer, *whole, .steps_left = 2 * count + 1};
    // It counts as a packet on its way, since those of other rails do not.
    main_worker->traffic.packets_sent++;
    for (int i = 0; i < count; i++)
        prepare_stripe(transfer, memory_id, i, count);
    for (int i = 0; i < count; i++)
        peer_send(transfer->stripes[i].rail, &transfer->stripes[i].request);
    finish_step(transfer, OK);
}

void rdma_packets_take(struct peer *from, const struct packet *packet)
{
    const struct rdma_header *header = packet->header;
    if (header->kind != RDMA_REPLY) {
        serve(from, packet);
        return;
    }
    const struct packet_stripe *stripe = map_remove(&transfers.unanswered, header->request_id);
    if (stripe)
        peer_receive_into(from, packet, &stripe->room, finish_step, stripe->transfer);
}

// A transfer's owner may start or end others, so the search begins again after each.
void rdma_packets_detach(struct peer *peer)
{
    for (size_t i = 0; i < transfers.unanswered.capacity;) {
        struct map_slot slot = transfers.unanswered.slots[i++];
        const struct packet_stripe *stripe = slot.value;
        if (!stripe || stripe->transfer->peer != peer)
            continue;
        map_remove(&transfers.unanswered, slot.key);
        finish_step(stripe->transfer, peer->failure);
        i = 0;
    }
}
