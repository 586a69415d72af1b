// Cuts the reliable stream into a netmod's messages and zero-copy transfers.
#include "base/memory.h"
#include "engine/threads.h"
#include "transport/netmod/connection.h"

enum {
    FRAGMENTS_PER_PEER = 32,
    // What may be retained for one peer. Once all streams together hold STREAMS_BYTES, the second limit
    // applies, and each new block asks for an acknowledgement.
    RETAINED_BYTES = 4 << 20,
    RETAINED_BYTES_UNDER_PRESSURE = 128 << 10,
    STREAMS_BYTES = 32 << 20,
};

// A part of a send descriptor on its way out.
struct fragment {
    struct list link;
    uint64_t start, end; // in the stream
    bool ends_desc, is_zero_copy;
    struct network_operation message, data; // the latter only for zero-copy
};

static struct list spare_fragments = EMPTY_LIST(spare_fragments);

static struct fragment *fragment_at(const struct list *link)
{
    return container_of(link, struct fragment, link);
}

static void write_header(const struct netmod_connection *connection, char *to, enum message_kind kind)
{
    struct message_header header = {job.id, (uint32_t)job.rank, kind, (uint32_t)connection->stream.sent,
                                    (uint32_t)connection->stream.received};
    memcpy(to, &header, sizeof header);
}

// ---- Acknowledgements

// Every message is an acknowledgement too.
static void note_reported(struct netmod_connection *connection)
{
    connection->reported = connection->stream.received;
    connection->owes_ack = false;
    netmod_burst.messages = 0;
}

bool sending_inject_header(struct netmod_connection *connection, enum message_kind kind, uint32_t position)
{
    struct message_header header = {job.id, (uint32_t)job.rank, kind, position,
                                    (uint32_t)connection->stream.received};
    return netmod->inject(&connection->to, &header, sizeof header);
}

void sending_acknowledge(struct netmod_connection *connection)
{
    if (!(connection->owes_ack || connection->wants_ack) || !connection_is_usable(connection) ||
        !sending_inject_header(connection, connection->wants_ack ? MESSAGE_ACK_REQUEST : MESSAGE_ACK,
                               (uint32_t)connection->stream.sent))
        return;
    connection->wants_ack = false;
    note_reported(connection);
}

// Keeps the records from the first pending fragment on, which the library may still be reading.
void sending_release_acknowledged(struct netmod_connection *connection)
{
    uint64_t position = connection->stream.acknowledged;
    if (connection->fragment_count > 0 && fragment_at(connection->fragments.next)->start < position)
        position = fragment_at(connection->fragments.next)->start;
    stream_release(&connection->stream, position);
}

static NOINLINE bool make_room(struct netmod_connection *connection, size_t bytes)
{
    struct reliable_stream *stream = &connection->stream;
    sending_release_acknowledged(connection);
    bool is_pressed = streams_block_bytes() > STREAMS_BYTES;
    bool is_full = stream->block_bytes >= (is_pressed ? RETAINED_BYTES_UNDER_PRESSURE : RETAINED_BYTES);
    if ((is_pressed || is_full) && connection->asked_at != stream->acknowledged + 1) {
        connection->asked_at = stream->acknowledged + 1;
        connection->wants_ack = true;
        connection_mark_busy(connection);
    }
    if (!is_full)
        stream_grow(stream, bytes);
    return !is_full;
}

static inline bool has_room(struct netmod_connection *connection, size_t bytes)
{
    return likely(stream_has_room(&connection->stream, bytes)) || make_room(connection, bytes);
}

// ---- Sending

bool netmod_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes)
{
    struct netmod_connection *connection = peer->link;
    struct reliable_stream *stream = &connection->stream;
    size_t length = frame_head_bytes(header_bytes, (int64_t)bytes) + bytes;
    if (!connection_is_usable(connection) || RECORD_HEADROOM + length > netmod->inject_bytes ||
        !has_room(connection, length))
        return false;
    struct stream_record *record = stream_next_record(stream);
    write_header(connection, record->headroom, MESSAGE_BYTES);
    frame_write(record->data, kind, header, header_bytes, data, bytes);
    if (!netmod->inject(&connection->to, record->headroom, RECORD_HEADROOM + length))
        return false;
    stream_commit_packet(stream, length);
    note_reported(connection);
    main_endpoint.bytes[netmod_kind].sent += length;
    failover_watch(connection);
    return true;
}

static struct fragment *fragment_new(struct netmod_connection *connection)
{
    struct fragment *fragment = NULL;
    if (list_is_empty(&spare_fragments)) {
        fragment = allocate(sizeof *fragment);
    } else {
        fragment = fragment_at(spare_fragments.previous);
        list_remove(&fragment->link);
    }
    fragment->start = connection->stream.sent;
    list_append(&connection->fragments, &fragment->link);
    connection->fragment_count++;
    return fragment;
}

static bool is_long(const struct buffer *payload)
{
    return payload->bytes >
           (buffer_is_on_device(payload) ? (int64_t)netmod->message_bytes : COPIED_BYTES_MAX);
}

// Registers the payload's next part, if that is to go without a copy and can.
static bool prepare_zero_copy(struct netmod_connection *connection, const struct send_descriptor *desc,
                              struct netmod_memory *memory, struct memory_key *key)
{
    const struct buffer *payload = &desc->payload;
    int64_t offset = larger(0, desc->sent - frame_payload_start(desc));
    if (!is_long(payload) || connection->copies_payload ||
        !memory_in_place(memory, payload, offset, smaller(payload->bytes - offset, netmod->transfer_bytes)))
        return false;
    key->address = key->export_id = key->data_bytes = 0;
    if (memory_register(memory, netmod->send_tagged ? USE_AS_SOURCE : USE_FOR_GETS, key) == OK)
        return true;
    memory_release(memory);
    connection->copies_payload = true;
    return false;
}

// Returns the length of the message's body, and how much of the stream it stands for.
static size_t write_zero_copy(char *to, const struct send_descriptor *desc,
                              const struct netmod_memory *memory, const struct memory_key *key,
                              int64_t *covered)
{
    struct zero_copy_header header = {desc->sent ? 0 : (uint32_t)frame_payload_start(desc),
                                      (uint32_t)memory->bytes};
    size_t key_bytes = netmod->send_tagged ? 0 : memory_key_bytes(key);
    memcpy(to, &header, sizeof header);
    frame_read(desc, 0, to + sizeof header, header.head_bytes);
    memcpy(to + sizeof header + header.head_bytes, key, key_bytes);
    *covered = header.head_bytes + memory->bytes;
    return sizeof header + header.head_bytes + key_bytes;
}

// A block is registered once, when it first holds a message that is not injected.
static void *registration_of(struct netmod_connection *connection, struct stream_block *block)
{
    struct netmod_memory memory = {.start = block->records, .bytes = (int64_t)block->capacity};
    if (!block->registration) {
        connection_went_well(connection, memory_register(&memory, USE_AS_SOURCE, NULL));
        block->registration = memory.registration;
        block->deregister = netmod->deregister;
    }
    return block->registration;
}

// A send descriptor's `sent` counts its frame's bytes that are in fragments. NULL if too much is retained.
static struct fragment *cut_fragment(struct netmod_connection *connection, struct send_descriptor *desc)
{
    struct reliable_stream *stream = &connection->stream;
    struct netmod_memory memory;
    struct memory_key key;
    int64_t covered =
        smaller(frame_bytes(desc) - desc->sent, (int64_t)netmod->message_bytes - RECORD_HEADROOM);
    size_t bytes = (size_t)covered;
    bool is_zero_copy = prepare_zero_copy(connection, desc, &memory, &key);
    if (!has_room(connection,
                  is_zero_copy ? sizeof(struct zero_copy_header) + HEAD_BYTES_MAX + sizeof key : bytes)) {
        if (is_zero_copy)
            memory_release(&memory);
        return NULL;
    }
    struct stream_record *record = stream_next_record(stream);
    struct fragment *fragment = fragment_new(connection);
    write_header(connection, record->headroom, is_zero_copy ? MESSAGE_ZERO_COPY : MESSAGE_BYTES);
    if (is_zero_copy) {
        bytes = write_zero_copy(record->data, desc, &memory, &key, &covered);
        fragment->data = (struct network_operation){.to = &connection->to,
                                                    .memory = memory,
                                                    .tag = (uint64_t)job.rank << 32 | (uint32_t)stream->sent,
                                                    .posted = !netmod->send_tagged};
    } else {
        frame_read(desc, desc->sent, record->data, covered);
    }
    fragment->message = (struct network_operation){
        .to = &connection->to,
        .memory = {record->headroom, (int64_t)(RECORD_HEADROOM + bytes),
                   .registration = registration_of(connection, stream_last_block(stream))}};
    stream_commit(stream, bytes, is_zero_copy ? 0 : bytes, (uint64_t)covered);
    desc->sent += covered;
    fragment->end = stream->sent;
    fragment->ends_desc = desc->sent == frame_bytes(desc);
    fragment->is_zero_copy = is_zero_copy;
    connection->copies_payload &= !fragment->ends_desc;
    note_reported(connection);
    main_endpoint.bytes[netmod_kind].sent += (uint64_t)covered;
    return fragment;
}

static struct send_descriptor *first_uncut(const struct peer *peer)
{
    list_each(link, &peer->outbox) {
        struct send_descriptor *desc = container_of(link, struct send_descriptor, link);
        if (desc->sent < frame_bytes(desc))
            return desc;
    }
    return NULL;
}

static bool post(struct fragment *fragment)
{
    return operation_post(&fragment->message, netmod->send) &&
           (!fragment->is_zero_copy || operation_post(&fragment->data, netmod->send_tagged));
}

// An adapter reports a send only after a round trip. A payload that is all in records need not wait for
// that. The library may still have to be polled before it leaves, which the progress thread sees to.
static void finish_early(struct netmod_connection *connection, struct fragment *last,
                         const struct send_descriptor *desc)
{
    if (!netmod->has_adapter || connection->state != CONNECTION_ACTIVE || is_long(&desc->payload) ||
        desc != peer_first_desc(connection->to.peer) || !progress_thread_overlaps())
        return;
    if (!connection->finished_early_to)
        progress_thread_add_work(main_worker);
    connection->finished_early_to = last->end;
    last->ends_desc = false;
    stream_finish_desc(&connection->stream);
}

void sending_dismiss_thread(struct netmod_connection *connection)
{
    if (connection->finished_early_to)
        progress_thread_remove_work(main_worker);
    connection->finished_early_to = 0;
}

static void post_fragments(struct netmod_connection *connection)
{
    // Fragments are posted in order, so the list needs a walk only if the last is not posted yet.
    if (connection->fragment_count > 0) {
        const struct fragment *last = fragment_at(connection->fragments.previous);
        if (!last->message.posted || (last->is_zero_copy && !last->data.posted))
            list_each(link, &connection->fragments)
                if (!post(fragment_at(link)))
                    return;
    }
    struct send_descriptor *desc = NULL;
    while (connection->fragment_count < FRAGMENTS_PER_PEER && (desc = first_uncut(connection->to.peer))) {
        failover_watch(connection);
        struct fragment *fragment = connection_is_usable(connection) ? cut_fragment(connection, desc) : NULL;
        if (!fragment || !post(fragment))
            return;
        if (fragment->ends_desc && fragment->message.pending > 0)
            finish_early(connection, fragment, desc);
    }
}

// No record holds a zero-copy payload, so its send descriptor stays until the receiver has it.
static bool is_done(const struct netmod_connection *connection, const struct fragment *fragment)
{
    return operation_is_done(&fragment->message) &&
           (!fragment->is_zero_copy ||
            (operation_is_done(&fragment->data) && connection->stream.acknowledged >= fragment->end));
}

static bool retire_fragments(struct netmod_connection *connection)
{
    bool any = false;
    while (connection->fragment_count > 0 && connection->state == CONNECTION_ACTIVE) {
        struct fragment *fragment = fragment_at(connection->fragments.next);
        if (!is_done(connection, fragment))
            break;
        if (fragment->is_zero_copy)
            memory_release(&fragment->data.memory);
        list_remove(&fragment->link);
        list_append(&spare_fragments, &fragment->link);
        connection->fragment_count--;
        if (fragment->ends_desc)
            stream_finish_desc(&connection->stream);
        any = true;
    }
    return any;
}

// `advancing` guards against re-entry, since a send descriptor's `done` may send again.
bool sending_advance(struct netmod_connection *connection)
{
    bool any = false;
    if (connection->advancing)
        return false;
    connection->advancing = true;
    while (connection->state == CONNECTION_ACTIVE) {
        post_fragments(connection);
        if (!retire_fragments(connection))
            break;
        any = true;
    }
    if (connection->fragment_count == 0 && connection->state == CONNECTION_ACTIVE)
        sending_dismiss_thread(connection);
    connection->advancing = false;
    return any;
}

void sending_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject)
{
    list_each(link, &connection->fragments)
        if (fragment_at(link)->is_zero_copy)
            visit(&fragment_at(link)->data, subject);
}
