// Puts a netmod's messages and zero-copy transfers, in whatever order they come, back into the reliable
// stream.
#include "base/memory.h"
#include "transport/netmod/connection.h"

// Unless a message goes the other way sooner, this much is acknowledged at a time. It is several eager
// messages, so that a reply to one carries its acknowledgement.
enum { BYTES_PER_ACK = 256 << 10 };

enum { BURST_BYTES_MAX = 1024 };

struct held_message {
    size_t bytes;
    char data[];
};

static bool has_received;

bool netmod_has_received(void)
{
    return has_received;
}

void netmod_doubt(void)
{
    has_received = false;
}

static void owe_ack(struct netmod_connection *connection)
{
    connection->owes_ack = true;
    connection_mark_busy(connection);
}

static COLD void refuse(struct netmod_connection *connection)
{
    fabric_lose(connection->to.peer, netmod_transport.name, "it sent something that is no packet");
}

// ---- Zero-copy transfers

static void post_zero_copy(struct netmod_connection *connection)
{
    struct zero_copy_receive *arriving = connection->arriving;
    if (!netmod->receive_tagged && !arriving->holds_key && connection_is_usable(connection))
        arriving->holds_key = connection_went_well(
            connection, netmod->open_key(&connection->to, &arriving->key, &arriving->operation.remote));
    operation_post(&arriving->operation, netmod->receive_tagged ? netmod->receive_tagged : netmod->get);
}

static void start_zero_copy(struct netmod_connection *connection, uint32_t position, int64_t bytes,
                            const struct memory_key *key)
{
    struct peer *peer = connection->to.peer;
    const struct receive_stream *incoming = &peer->incoming;
    struct zero_copy_receive *arriving = connection->arriving = allocate_zeroed(1, sizeof *arriving);
    struct network_operation *operation = &arriving->operation;
    operation->to = &connection->to;
    operation->tag = (uint64_t)process_rank(peer->process) << 32 | position;
    arriving->is_bounced = incoming->received + bytes > incoming->buffer.bytes ||
                           !memory_in_place(&operation->memory, &incoming->buffer, incoming->received, bytes);
    if (arriving->is_bounced)
        operation->memory = (struct netmod_memory){.start = allocate((size_t)bytes), .bytes = bytes};
    connection_went_well(connection, memory_register(&operation->memory, USE_AS_DESTINATION, NULL));
    if (key)
        memcpy(&arriving->key, key, memory_key_bytes(key));
    post_zero_copy(connection);
    connection_mark_busy(connection);
    failover_watch(connection);
}

static void release_zero_copy(struct zero_copy_receive *arriving)
{
    memory_release(&arriving->operation.memory);
    if (arriving->holds_key)
        netmod->close_key(&arriving->operation.remote);
    arriving->holds_key = false;
}

static void free_zero_copy(struct zero_copy_receive *arriving)
{
    if (arriving->is_bounced)
        free(arriving->operation.memory.start);
    free(arriving);
}

static void finish_zero_copy(struct netmod_connection *connection)
{
    struct zero_copy_receive *arrived = connection->arriving;
    const struct netmod_memory *memory = &arrived->operation.memory;
    connection->arriving = NULL;
    connection->transfers_ended++;
    release_zero_copy(arrived);
    main_endpoint.bytes[netmod_kind].received += (uint64_t)memory->bytes;
    owe_ack(connection);
    if (arrived->is_bounced)
        stream_deliver(&connection->stream, memory->start, (size_t)memory->bytes);
    else
        stream_deliver_in_place(&connection->stream, memory->bytes);
    free_zero_copy(arrived);
}

static NOINLINE void take_zero_copy(struct netmod_connection *connection, const char *body, size_t bytes)
{
    const struct receive_stream *incoming = &connection->to.peer->incoming;
    uint32_t position = (uint32_t)connection->stream.received;
    struct zero_copy_header header = {0};
    struct memory_key room, *key = netmod->receive_tagged ? NULL : &room;
    memcpy(&header, body, bytes < sizeof header ? 0 : sizeof header);
    size_t key_offset = sizeof header + header.head_bytes;
    if (header.bytes == 0 || key_offset > bytes ||
        (key && !memory_key_read(key, body + key_offset, bytes - key_offset)) ||
        !stream_deliver(&connection->stream, body + sizeof header, header.head_bytes) ||
        header.bytes > incoming->expected - incoming->received)
        refuse(connection);
    else
        start_zero_copy(connection, position, header.bytes, key);
}

// ---- Messages

static ALWAYS_INLINE void take_in(struct netmod_connection *connection, enum message_kind kind,
                                  const char *message, size_t bytes)
{
    struct reliable_stream *stream = &connection->stream;
    bytes -= sizeof(struct message_header);
    message += sizeof(struct message_header);
    if (unlikely(kind == MESSAGE_ZERO_COPY)) {
        take_zero_copy(connection, message, bytes);
        return;
    }
    main_endpoint.bytes[netmod_kind].received += bytes;
    bool goes_on = netmod_burst.from == connection && bytes <= BURST_BYTES_MAX;
    netmod_burst = (struct burst){connection, goes_on ? netmod_burst.messages + 1 : 0};
    if (unlikely(!stream_deliver(stream, message, bytes)))
        refuse(connection);
    else if (unlikely(
                 stream->received - connection->reported >= BYTES_PER_ACK ||
                 (connection->ack_due > connection->reported && stream->received >= connection->ack_due)))
        owe_ack(connection);
}

static NOINLINE void hold(struct netmod_connection *connection, uint32_t position, const void *message,
                          size_t bytes)
{
    struct held_message *held = allocate(sizeof *held + bytes);
    held->bytes = bytes;
    memcpy(held->data, message, bytes);
    free(map_put(&connection->held, position, held));
}

static NOINLINE void take_header(struct netmod_connection *connection, struct message_header header)
{
    if (header.kind == MESSAGE_ACK_REQUEST) {
        int32_t overtaken = (int32_t)(header.position - (uint32_t)connection->stream.received);
        connection->owes_ack = true;
        uint64_t due = connection->stream.received + (uint64_t)overtaken;
        if (overtaken > 0 && due > connection->ack_due)
            connection->ack_due = due;
    }
    if (header.kind >= MESSAGE_HELLO)
        handshake_take(connection, &header);
    sending_release_acknowledged(connection);
    failover_clear_suspicion(connection);
    failover_unwatch_if_idle(connection);
    connection_mark_busy(connection);
}

// A broken connection still takes in what has arrived, since the peer may have sent it and then exited.
void netmod_receive(const void *message, size_t bytes)
{
    struct message_header header;
    if (bytes < sizeof header)
        return;
    memcpy(&header, message, sizeof header);
    if (header.job_id != job.id || header.sender >= job.size)
        return;
    struct peer *peer = peer_of(process_in_job(job.id, header.sender));
    struct netmod_connection *connection = peer->link;
    if (peer->transport != &netmod_transport || connection->state > CONNECTION_BROKEN)
        return;
    has_received = true;
    struct reliable_stream *stream = &connection->stream;
    uint32_t newly_acknowledged = header.received - (uint32_t)stream->acknowledged;
    if (likely(newly_acknowledged <= stream->sent - stream->acknowledged))
        stream->acknowledged += newly_acknowledged;
    if (unlikely(header.kind >= MESSAGE_ACK))
        take_header(connection, header);
    else if (unlikely(header.position != (uint32_t)stream->received || connection->arriving))
        hold(connection, header.position, message, bytes);
    else
        take_in(connection, header.kind, message, bytes);
    // The outbox may be waiting for this acknowledgement.
    if (unlikely(connection->held.count > 0 || !list_is_empty(&peer->outbox)))
        connection_mark_busy(connection);
}

bool receiving_advance(struct netmod_connection *connection)
{
    if (connection->state > CONNECTION_BROKEN)
        return false;
    if (connection->arriving) {
        post_zero_copy(connection);
        if (!operation_is_done(&connection->arriving->operation) || connection->state != CONNECTION_ACTIVE)
            return false;
        finish_zero_copy(connection);
        return true;
    }
    if (connection->held.count == 0)
        return false;
    SCOPED struct held_message *held = map_remove(&connection->held, (uint32_t)connection->stream.received);
    if (!held)
        return false;
    struct message_header header;
    memcpy(&header, held->data, sizeof header);
    take_in(connection, header.kind, held->data, held->bytes);
    return true;
}

void receiving_stop(struct netmod_connection *connection)
{
    struct zero_copy_receive *arriving = connection->arriving;
    if (arriving)
        release_zero_copy(arriving);
    if (arriving && operation_may_be_freed(&arriving->operation)) {
        free_zero_copy(arriving);
        connection->arriving = NULL;
    }
    for (size_t i = 0; i < connection->held.capacity; i++)
        free(connection->held.slots[i].value);
    map_clear(&connection->held);
}
