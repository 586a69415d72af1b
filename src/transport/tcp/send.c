// Packets into sockets.
#include "net/socket.h"
#include "transport/tcp/connection.h"
#include "transport/tcp/zero_copy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    SHORT_BYTES = 2048, // copied behind their head, since send costs less than sendmsg
    DESCS_PER_WRITE = 32,
    BURST_SENDS = 3,
};

static struct list bursting = EMPTY_LIST(bursting);
static uint64_t polls;

// ---- Bursts
//
// Most of a short send's cost is its own trip through the network stack. When sends follow one another with
// no poll between, Nagle's algorithm lets the kernel join them. Nothing then waits for this process: the
// kernel holds data only until the receiver acknowledges, which it does as soon as it reads a marked frame.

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

// A broken socket is readable, so it is left for the reader to lose, once what arrived has been delivered.
static int64_t note_sent(struct tcp_connection *connection, ssize_t sent)
{
    if (unlikely(sent < 0)) {
        if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM && !connection->send_error) {
            connection->send_error = errno;
            shutdown(connection->watch.descriptor, SHUT_RDWR);
        }
        return 0;
    }
    if (unlikely(!connection->unconfirmed))
        connection_start_confirming(connection);
    if (sent > STAGING_BYTES)
        engine_note_long_copy();
    main_endpoint.bytes[TRANSPORT_TCP].sent += (uint64_t)sent;
    return sent;
}

// The socket took only the start of a packet that counts as sent.
static COLD void queue_rest(struct tcp_connection *connection, enum packet_kind kind, const void *header,
                            size_t header_bytes, const void *data, size_t bytes, int64_t sent)
{
    struct send_descriptor *desc = desc_new_copy(kind, header, header_bytes, data, bytes);
    connection_set_full(connection, true);
    peer_send(connection->peer, desc);
    desc->sent = sent;
}

bool tcp_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                  const void *data, size_t bytes)
{
    struct tcp_connection *connection = peer->link;
    if (bytes > SHORT_BYTES || connection->watch.descriptor < 0)
        return false;
    bool starts_burst = !connection->bursting && joins_burst(connection);
    char frame[HEAD_BYTES_MAX + SHORT_BYTES];
    size_t length =
        frame_write_head(frame, kind | (starts_burst || connection->bursting ? FRAME_IN_BURST : 0), header,
                         header_bytes, (int64_t)bytes);
    if (bytes)
        memcpy(frame + length, data, bytes);
    length += bytes;
    int64_t sent = note_sent(connection, send(connection->watch.descriptor, frame, length, MSG_NOSIGNAL));
    if (unlikely(sent == 0))
        return false;
    if (unlikely(sent < (int64_t)length))
        queue_rest(connection, kind, header, header_bytes, data, bytes, sent);
    else
        peer_count_packet(peer);
    if (starts_burst)
        start_burst(connection);
    return true;
}

// What one system call takes from an outbox.
struct batch {
    struct iovec pieces[2 * DESCS_PER_WRITE];
    char heads[DESCS_PER_WRITE][HEAD_BYTES_MAX];
    int desc_count, flags;
    size_t piece_count;
    int64_t bytes, staged;
};

static void batch_add_piece(struct batch *batch, void *start, int64_t bytes)
{
    if (bytes <= 0)
        return;
    batch->pieces[batch->piece_count++] = (struct iovec){start, (size_t)bytes};
    batch->bytes += bytes;
}

// Returns whether all that is left of the send descriptor went in.
static bool batch_add(struct batch *batch, const struct send_descriptor *desc, unsigned flags)
{
    static char staging[STAGING_BYTES];
    const struct buffer *payload = &desc->payload;
    char *head = batch->heads[batch->desc_count++];
    int64_t head_bytes =
        (int64_t)frame_write_head(head, desc->kind | flags, desc->header, desc->header_bytes, payload->bytes);
    batch_add_piece(batch, head + smaller(desc->sent, head_bytes), head_bytes - desc->sent);

    if (desc->is_zero_copy) {
        batch->flags |= MSG_MORE;
        return false;
    }
    int64_t offset = larger(0, desc->sent - head_bytes);
    int64_t bytes =
        smaller(payload->bytes - offset, payload->layout ? STAGING_BYTES - batch->staged : TURN_BYTES);
    if (payload->layout) {
        buffer_read(payload, offset, staging + batch->staged, bytes);
        batch_add_piece(batch, staging + batch->staged, bytes);
        batch->staged += bytes;
    } else if (bytes > 0) {
        batch_add_piece(batch, payload->base + offset, bytes);
    }
    return offset + bytes == payload->bytes;
}

static void finish_descs(struct peer *peer, int64_t sent)
{
    while (sent > 0 && !peer->failure) {
        struct send_descriptor *desc = peer_first_desc(peer);
        int64_t left = frame_bytes(desc) - desc->sent;
        desc->sent += smaller(sent, left);
        if (sent >= left)
            peer_desc_sent(peer);
        sent -= left;
    }
}

// Returns false if the socket is full.
static bool write_batch(struct tcp_connection *connection)
{
    struct batch batch;
    batch.desc_count = batch.flags = 0;
    batch.piece_count = 0;
    batch.bytes = batch.staged = 0;
    list_each(link, &connection->peer->outbox)
        if (!batch_add(&batch, container_of(link, struct send_descriptor, link),
                       connection->bursting ? FRAME_IN_BURST : 0) ||
            batch.desc_count == DESCS_PER_WRITE || batch.bytes >= TURN_BYTES)
            break;
    struct msghdr message = {.msg_iov = batch.pieces, .msg_iovlen = batch.piece_count};
    int64_t sent =
        note_sent(connection, sendmsg(connection->watch.descriptor, &message, batch.flags | MSG_NOSIGNAL));
    finish_descs(connection->peer, sent);
    return sent == batch.bytes;
}

// The head of a zero-copy packet leaves with a batch, and then its payload by itself.
static bool write_next(struct tcp_connection *connection)
{
    struct send_descriptor *desc = peer_first_desc(connection->peer);
    int64_t left = frame_bytes(desc) - desc->sent, bytes = smaller(left, ZERO_COPY_BYTES_MAX);
    if (!desc->is_zero_copy || left > desc->payload.bytes)
        return write_batch(connection);
    ssize_t result = send_by_reference(connection->watch.descriptor,
                                       desc->payload.base + desc->payload.bytes - left, (size_t)bytes);
    if (result == ZERO_COPY_REFUSED) {
        desc->is_zero_copy = false;
        return true;
    }
    int64_t sent = note_sent(connection, result);
    finish_descs(connection->peer, sent);
    return sent == bytes;
}

void connection_write_outbox(struct tcp_connection *connection)
{
    const struct list *outbox = &connection->peer->outbox;
    connection->writing = true;
    while (!list_is_empty(outbox) && write_next(connection)) {
    }
    connection->writing = false;
    connection_set_full(connection, !list_is_empty(outbox));
}
