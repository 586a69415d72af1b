// Writing to sockets.
#include "engine/threads.h"
#include "net/socket.h"
#include "transport/tcp/connection.h"
#include "transport/tcp/zero_copy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

enum {
    SHORT_BYTES = 32 << 10, // sent from the record that retains them
    DESCS_PER_WRITE = 32,
    BURST_SENDS = 3,
    BURST_BYTES_MAX = 1024, // longer sends fill packets by themselves
};

static struct list bursting = EMPTY_LIST(bursting);
static uint64_t polls;
static char staging[STAGING_BYTES];

// ---- Bursts
//
// Most of a short send's cost is its own trip through the network stack. When sends follow one another with
// no poll between, Nagle's algorithm lets the kernel join them. Nothing then waits for this process: the
// kernel holds data only until the receiver acknowledges, which it does within microseconds of reading a
// marked frame.

static bool joins_burst(struct tcp_connection *connection)
{
    connection->sends_in_round = connection->round == polls ? connection->sends_in_round + 1 : 1;
    connection->round = polls;
    return connection->sends_in_round == BURST_SENDS;
}

static NOINLINE void start_burst(struct tcp_connection *connection)
{
    socket_set(connection->watch.descriptor, IPPROTO_TCP, TCP_NODELAY, 0);
    list_append(&bursting, &connection->bursting_link);
    connection->bursting = true;
}

void connections_end_bursts(void)
{
    polls++;
    list_each(link, &bursting) {
        struct tcp_connection *connection = container_of(link, struct tcp_connection, bursting_link);
        socket_set(connection->watch.descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
        connection->bursting = false;
    }
    list_init(&bursting);
}

// ---- Sending

// After a failed send, shutting the socket down makes it readable. The receive path then handles the error,
// once it has delivered what had arrived.
static COLD void note_error(struct tcp_connection *connection, int error)
{
    if (connection->send_error)
        return;
    connection->send_error = error;
    shutdown(connection->watch.descriptor, SHUT_RDWR);
}

static int64_t note_sent(struct tcp_connection *connection, ssize_t sent)
{
    if (unlikely(sent < 0)) {
        if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM)
            note_error(connection, errno);
        return 0;
    }
    if (unlikely(!connection->unconfirmed))
        connection_start_confirming(connection);
    if (sent > STAGING_BYTES)
        engine_note_long_copy();
    main_endpoint.bytes[TRANSPORT_TCP].sent += (uint64_t)sent;
    return sent;
}

// At most a preamble or two is ever queued before this one, so the socket has room.
void connection_send_preamble(struct tcp_connection *connection, struct tcp_preamble preamble)
{
    ssize_t sent = send(connection->watch.descriptor, &preamble, sizeof preamble, MSG_NOSIGNAL);
    if (sent != sizeof preamble)
        note_error(connection, sent < 0 ? errno : ENOBUFS);
    else if (!connection->unconfirmed)
        connection_start_confirming(connection);
}

static NOINLINE void make_room(struct tcp_connection *connection, size_t bytes)
{
    connection_release(connection);
    stream_grow(connection->stream, bytes);
}

static void on_rest_sent(struct send_descriptor *copy, UNUSED status result)
{
    progress_thread_remove_work(main_worker);
    free(copy);
}

// For a packet of which the socket took only the start: queues a copy, so that the packet counts as sent. The
// program may then leave MPI, so the progress thread sees to the rest.
static COLD void queue_rest(struct tcp_connection *connection, struct send_descriptor *copy, int64_t sent)
{
    copy->done = on_rest_sent;
    progress_thread_add_work(main_worker);
    connection_set_full(connection, true);
    peer_send(connection->peer, copy);
    copy->sent = sent;
    connection->stream->sent += (uint64_t)sent;
}

bool tcp_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                  const void *data, size_t bytes)
{
    struct tcp_connection *connection = peer->link;
    struct reliable_stream *stream = connection->stream;
    if (bytes > SHORT_BYTES || !connection->writes_stream || stream->sent != stream->outbox_start)
        return false;
    size_t length = frame_head_bytes(header_bytes, (int64_t)bytes) + bytes;
    if (unlikely(!stream_has_room(stream, length)))
        make_room(connection, length);
    bool starts_burst = !connection->bursting && bytes <= BURST_BYTES_MAX && joins_burst(connection);
    char *frame = stream_next_record(stream)->data;
    frame_write(frame, kind | (starts_burst || connection->bursting ? FRAME_IN_BURST : 0), header,
                header_bytes, data, bytes);
    int64_t sent = note_sent(connection, send(connection->watch.descriptor, frame, length, MSG_NOSIGNAL));
    if (unlikely(sent == 0))
        return false;
    if (unlikely(sent < (int64_t)length))
        queue_rest(connection, desc_new_copy(kind, header, header_bytes, data, bytes), sent);
    else
        stream_commit_packet(stream, length);
    if (starts_burst)
        start_burst(connection);
    return true;
}

// What one system call takes from an outbox.
struct write_batch {
    struct iovec parts[2 * DESCS_PER_WRITE];
    char heads[DESCS_PER_WRITE][HEAD_BYTES_MAX];
    int desc_count, flags;
    size_t part_count;
    int64_t bytes, staged;
};

static void batch_add_part(struct write_batch *batch, void *start, int64_t bytes)
{
    if (bytes <= 0)
        return;
    batch->parts[batch->part_count++] = (struct iovec){start, (size_t)bytes};
    batch->bytes += bytes;
}

static bool is_spliced(const struct tcp_connection *connection, const struct send_descriptor *desc)
{
    return desc->is_zero_copy && settings.single_copy && !connection->splice_was_refused;
}

// Returns whether all that is left of the send descriptor went in.
static bool batch_add(struct write_batch *batch, const struct tcp_connection *connection,
                      const struct send_descriptor *desc)
{
    unsigned flags = connection->bursting ? FRAME_IN_BURST : 0;
    const struct buffer *payload = &desc->payload;
    char *head = batch->heads[batch->desc_count++];
    int64_t head_bytes =
        (int64_t)frame_write_head(head, desc->kind | flags, desc->header, desc->header_bytes, payload->bytes);
    batch_add_part(batch, head + smaller(desc->sent, head_bytes), head_bytes - desc->sent);

    if (is_spliced(connection, desc)) {
        batch->flags |= MSG_MORE;
        return false;
    }
    int64_t offset = larger(0, desc->sent - head_bytes);
    int64_t bytes =
        smaller(payload->bytes - offset, payload->layout ? STAGING_BYTES - batch->staged : TURN_BYTES);
    if (payload->layout) {
        buffer_read(payload, offset, staging + batch->staged, bytes);
        batch_add_part(batch, staging + batch->staged, bytes);
        batch->staged += bytes;
    } else if (bytes > 0) {
        batch_add_part(batch, payload->base + offset, bytes);
    }
    return offset + bytes == payload->bytes;
}

// Packed data is retained as it is written, so that it need not be packed twice.
static void retain_staged(struct tcp_connection *connection, const struct write_batch *batch, int64_t sent)
{
    for (const struct iovec *part = batch->parts; sent > 0; sent -= (int64_t)part++->iov_len)
        if ((uintptr_t)part->iov_base - (uintptr_t)staging < STAGING_BYTES)
            connection_retain(connection, connection->stream->sent - (uint64_t)sent, part->iov_base,
                              smaller(sent, (int64_t)part->iov_len), false);
}

static void finish_descs(struct tcp_connection *connection, int64_t sent)
{
    while (sent > 0 && !connection->peer->failure) {
        struct send_descriptor *desc = peer_first_desc(connection->peer);
        int64_t left = frame_bytes(desc) - desc->sent;
        desc->sent += smaller(sent, left);
        if (sent >= left) {
            connection->splice_was_refused = false;
            connection_finish_desc(connection);
        }
        sent -= left;
    }
}

static int64_t advance(struct tcp_connection *connection, ssize_t result)
{
    int64_t sent = note_sent(connection, result);
    connection->stream->sent += (uint64_t)sent;
    return sent;
}

// write_batch, write_outbox and write_retained return false if the socket is full.
static bool write_batch(struct tcp_connection *connection)
{
    struct write_batch batch;
    batch.desc_count = batch.flags = 0;
    batch.part_count = 0;
    batch.bytes = batch.staged = 0;
    list_each(link, &connection->peer->outbox)
        if (!batch_add(&batch, connection, container_of(link, struct send_descriptor, link)) ||
            batch.desc_count == DESCS_PER_WRITE || batch.bytes >= TURN_BYTES)
            break;
    struct msghdr message = {.msg_iov = batch.parts, .msg_iovlen = batch.part_count};
    int64_t sent =
        advance(connection, sendmsg(connection->watch.descriptor, &message, batch.flags | MSG_NOSIGNAL));
    if (batch.staged > 0)
        retain_staged(connection, &batch, sent);
    finish_descs(connection, sent);
    return sent == batch.bytes;
}

// The head of a spliced packet leaves with a batch, and then its payload by itself.
static bool write_outbox(struct tcp_connection *connection)
{
    struct send_descriptor *desc = peer_first_desc(connection->peer);
    int64_t left = frame_bytes(desc) - desc->sent, bytes = smaller(left, SPLICE_BYTES_MAX);
    if (!is_spliced(connection, desc) || left > desc->payload.bytes)
        return write_batch(connection);
    ssize_t result = send_by_reference(connection->watch.descriptor,
                                       desc->payload.base + desc->payload.bytes - left, (size_t)bytes);
    if (result == ZERO_COPY_REFUSED) {
        connection->splice_was_refused = true;
        return true;
    }
    int64_t sent = advance(connection, result);
    finish_descs(connection, sent);
    return sent == bytes;
}

static COLD bool write_retained(struct tcp_connection *connection)
{
    const struct reliable_stream *stream = connection->stream;
    int64_t bytes = smaller((int64_t)(stream->outbox_start - stream->sent), STAGING_BYTES);
    stream_read_retained(stream, staging, bytes);
    return advance(connection, send(connection->watch.descriptor, staging, (size_t)bytes, MSG_NOSIGNAL)) ==
           bytes;
}

static bool has_more_to_write(const struct tcp_connection *connection)
{
    const struct reliable_stream *stream = connection->stream;
    return connection->writes_stream &&
           (stream->sent < stream->outbox_start || !list_is_empty(&connection->peer->outbox));
}

void connection_write(struct tcp_connection *connection)
{
    const struct reliable_stream *stream = connection->stream;
    connection->writing = true;
    while (has_more_to_write(connection) &&
           (stream->sent < stream->outbox_start ? write_retained(connection) : write_outbox(connection))) {
    }
    connection->writing = false;
    connection_set_full(connection, has_more_to_write(connection));
}
