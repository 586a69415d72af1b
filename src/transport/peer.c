#include "transport/peer.h"

#include "base/memory.h"
#include "transport/deaths.h"
#include "transport/fabric.h"
#include "transport/staging.h"

struct endpoint main_endpoint = {.worker = main_worker};

struct peer *endpoint_peer(struct endpoint *endpoint, process_id process)
{
    struct peer *peer = map_get(&endpoint->peers, process);
    if (peer)
        return peer;
    peer = allocate_apart(sizeof *peer);
    peer->endpoint = endpoint;
    peer->process = process;
    peer->traffic = &endpoint->worker->traffic;
    if (process_job(process) == job.id) {
        peer->sent = (struct traffic_to){.rank = process_rank(process), .next = peer->traffic->destinations};
        peer->traffic->destinations = &peer->sent;
    }
    list_init(&peer->outbox);
    map_put(&endpoint->peers, process, peer);
    fabric_attach(peer);
    peer_fail_if_dead(peer);
    return peer;
}

const char *peer_name(const struct peer *peer, char name[PEER_NAME_BYTES])
{
    int rank = process_rank(peer->process);
    if (process_job(peer->process) == job.id)
        snprintf(name, PEER_NAME_BYTES, "rank %d on %s", rank, boot_host_name(job.host_of[rank]));
    else
        snprintf(name, PEER_NAME_BYTES, "rank %d of job %08x", rank, process_job(peer->process));
    return name;
}

// ---- Sending

void peer_send(struct peer *peer, struct send_descriptor *desc)
{
    if (unlikely(peer->failure)) {
        desc->done(desc, peer->failure);
        return;
    }
    if (buffer_is_on_device(&desc->payload))
        desc_stage(desc);
    bool was_idle = list_is_empty(&peer->outbox);
    desc->sent = 0;
    list_append(&peer->outbox, &desc->link);
    peer->traffic->packets_unsent++;
    peer_count_packet(peer);
    if (was_idle || peer->transport->pushes_all)
        peer->transport->push(peer);
}

static void free_copy(struct send_descriptor *desc, UNUSED status result)
{
    free(desc);
}

struct send_descriptor *desc_new_copy(enum packet_kind kind, const void *header, size_t header_bytes,
                                      const void *data, size_t bytes)
{
    struct send_descriptor *desc = allocate(sizeof *desc + bytes);
    desc_set_header(desc, kind, header, header_bytes);
    desc->payload = buffer_of_bytes(desc + 1, (int64_t)bytes);
    desc->done = free_copy;
    buffer_write(&desc->payload, 0, data, (int64_t)bytes);
    return desc;
}

void peer_send_copy(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                    const void *data, size_t bytes)
{
    if (!peer_send_now(peer, kind, header, header_bytes, data, bytes))
        peer_send(peer, desc_new_copy(kind, header, header_bytes, data, bytes));
}

static void finish_first_desc(struct peer *peer, status result)
{
    struct send_descriptor *desc = peer_first_desc(peer);
    list_remove(&desc->link);
    peer->traffic->packets_unsent--;
    desc->done(desc, result);
}

void peer_desc_sent(struct peer *peer)
{
    finish_first_desc(peer, OK);
}

// ---- Receiving

void peer_receive_into(struct peer *peer, const struct packet *packet, const struct buffer *buffer,
                       void (*done)(void *subject, status result), void *subject)
{
    buffer_write(buffer, 0, packet->data, smaller(packet->present, buffer->bytes));
    if (packet->present == packet->bytes) {
        done(subject, OK);
        return;
    }
    peer->incoming = (struct receive_stream){*buffer, packet->present, packet->bytes, done, subject};
    if (buffer_is_on_device(buffer))
        incoming_stage(&peer->incoming);
}

static void close_incoming(struct peer *peer, status result)
{
    struct receive_stream incoming = peer->incoming;
    peer->incoming = (struct receive_stream){0};
    if (incoming.done)
        incoming.done(incoming.subject, result);
}

void peer_incoming_filled(struct peer *peer, int64_t bytes)
{
    peer->incoming.received += bytes;
    if (peer->incoming.received == peer->incoming.expected) {
        peer_count_arrival(peer);
        close_incoming(peer, OK);
    }
}

void peer_deliver_more(struct peer *peer, const void *data, int64_t bytes)
{
    const struct receive_stream *incoming = &peer->incoming;
    int64_t room = larger(0, incoming->buffer.bytes - incoming->received);
    buffer_write(&incoming->buffer, incoming->received, data, smaller(bytes, room));
    peer_incoming_filled(peer, bytes);
}

// ---- Failure

bool transport_never_sends_now(UNUSED struct peer *peer, UNUSED enum packet_kind kind,
                               UNUSED const void *header, UNUSED size_t header_bytes, UNUSED const void *data,
                               UNUSED size_t bytes)
{
    return false;
}

static void end_traffic(struct peer *peer, status failure)
{
    static const struct transport no_transport = {.name = "none", .send_now = transport_never_sends_now};
    peer->failure = failure;
    peer->transport = &no_transport;
    while (!list_is_empty(&peer->outbox))
        finish_first_desc(peer, failure);
    close_incoming(peer, failure);
}

// A TCP rail has a peer of its own, which is not in the endpoint's map and of which the receiver does not
// know.
void peer_fail(struct peer *peer, status failure)
{
    struct peer *known = map_get(&peer->endpoint->peers, peer->process);
    if (known->failure && !peer->failure)
        end_traffic(peer, known->failure);
    if (known->failure)
        return;
    end_traffic(known, peer_judge_loss(known, failure));
    fabric_detach(known);
    known->endpoint->receiver.peer_failed(known);
    engine_notify();
}
