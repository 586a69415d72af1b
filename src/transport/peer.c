#include "transport/peer.h"

#include "base/memory.h"
#include "transport/fabric.h"
#include "transport/staging.h"

struct endpoint main_endpoint = {.worker = main_worker};
packet_handler *packet_handlers[PACKET_KINDS];

static struct list failure_listeners = EMPTY_LIST(failure_listeners);

struct peer *endpoint_peer(struct endpoint *endpoint, process_id process)
{
    struct peer *peer = map_get(&endpoint->peers, process);
    if (peer)
        return peer;
    peer = allocate_apart(sizeof *peer);
    peer->endpoint = endpoint;
    peer->process = process;
    list_init(&peer->outbox);
    map_put(&endpoint->peers, process, peer);
    fabric_attach(peer);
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

void peer_send(struct peer *peer, struct parcel *parcel)
{
    if (unlikely(peer->failure)) {
        parcel->done(parcel, peer->failure);
        return;
    }
    if (buffer_is_on_device(&parcel->payload))
        parcel_stage(parcel);
    bool was_idle = list_is_empty(&peer->outbox);
    parcel->sent = 0;
    list_append(&peer->outbox, &parcel->link);
    peer->endpoint->unsent++;
    peer_count_packet(peer);
    if (was_idle || peer->transport->pushes_all)
        peer->transport->push(peer);
}

static void free_copy(struct parcel *parcel, UNUSED status result)
{
    free(parcel);
}

struct parcel *parcel_new_copy(enum packet_kind kind, const void *header, size_t header_bytes,
                               const void *data, size_t bytes)
{
    struct parcel *parcel = allocate(sizeof *parcel + bytes);
    parcel_address(parcel, kind, header, header_bytes);
    parcel->payload = buffer_of_bytes(parcel + 1, (int64_t)bytes);
    parcel->done = free_copy;
    buffer_write(&parcel->payload, 0, data, (int64_t)bytes);
    return parcel;
}

void peer_send_copy(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                    const void *data, size_t bytes)
{
    if (!peer_send_now(peer, kind, header, header_bytes, data, bytes))
        peer_send(peer, parcel_new_copy(kind, header, header_bytes, data, bytes));
}

static void finish_first_parcel(struct peer *peer, status result)
{
    struct parcel *parcel = peer_first_parcel(peer);
    list_remove(&parcel->link);
    peer->endpoint->unsent--;
    parcel->done(parcel, result);
}

void peer_parcel_sent(struct peer *peer)
{
    finish_first_parcel(peer, OK);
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
    peer->sink = (struct sink){*buffer, packet->present, packet->bytes, done, subject};
    if (buffer_is_on_device(buffer))
        sink_stage(&peer->sink);
}

static void close_sink(struct peer *peer, status result)
{
    struct sink sink = peer->sink;
    peer->sink = (struct sink){0};
    if (sink.done)
        sink.done(sink.subject, result);
}

void peer_sink_filled(struct peer *peer, int64_t bytes)
{
    peer->sink.received += bytes;
    if (peer->sink.received == peer->sink.expected) {
        peer->endpoint->traffic.packets_received++;
        close_sink(peer, OK);
    }
}

void peer_deliver_more(struct peer *peer, const void *data, int64_t bytes)
{
    const struct sink *sink = &peer->sink;
    int64_t room = larger(0, sink->buffer.bytes - sink->received);
    buffer_write(&sink->buffer, sink->received, data, smaller(bytes, room));
    peer_sink_filled(peer, bytes);
}

// ---- Failure

bool transport_never_sends_now(UNUSED struct peer *peer, UNUSED enum packet_kind kind,
                               UNUSED const void *header, UNUSED size_t header_bytes, UNUSED const void *data,
                               UNUSED size_t bytes)
{
    return false;
}

void peer_listen_for_failures(struct failure_listener *listener)
{
    list_append(&failure_listeners, &listener->link);
}

void peer_fail(struct peer *peer, status failure)
{
    static const struct transport no_transport = {.name = "none", .send_now = transport_never_sends_now};
    if (peer->failure)
        return;
    peer->failure = failure;
    peer->transport = &no_transport;
    while (!list_is_empty(&peer->outbox))
        finish_first_parcel(peer, failure);
    close_sink(peer, failure);
    list_each(link, &failure_listeners)
        container_of(link, struct failure_listener, link)->peer_failed(peer);
    engine_notify();
}
