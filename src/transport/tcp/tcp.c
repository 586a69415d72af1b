#include "transport/tcp/tcp.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/net/socket.h"
#include "engine/engine.h"
#include "transport/fabric.h"
#include "transport/frame.h"
#include "transport/tcp/directory.h"
#include "transport/tcp/lending.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SHORT_BYTES = 2048, // copied behind their head, since send costs less than sendmsg
    READ_BYTES =
        17 * 1024, // read before it is known where they go; beyond that a copy costs more than a call
    STAGING_BYTES = 64 * 1024, // of scattered data, packed or unpacked at a time
    TURN_BYTES = 4 << 20,      // of one payload, before other peers get their turn
    PARCELS_PER_WRITE = 32,
    BURST_SENDS = 3,
    POLLS_PER_EPOLL = 4,
    FAVOURED_POLLS = 256,
};

struct connection {
    struct watch watch; // its descriptor is -1 while there is no socket
    struct peer *peer;
    struct frame_reader reader;
    bool called, writing, full;
    int send_error;

    struct list bursting_link; // while `bursting`
    bool bursting;
    int sends_in_round;
    uint64_t round;

    struct list unconfirmed_link; // while `unconfirmed`: the kernel may hold data that the peer's has not got
    bool unconfirmed;
    int64_t silent_since;
};

static struct map connections; // by process
static int open_count, full_count;
static struct list bursting = EMPTY_LIST(bursting), unconfirmed = EMPTY_LIST(unconfirmed);
static uint64_t polls;

// The connection that was read last, and for how many more polls it is likely to be the next too.
static struct connection *favourite;
static int favoured_polls;

static void set_full(struct connection *connection, bool full)
{
    if (connection->full == full)
        return;
    connection->full = full;
    full_count += full ? 1 : -1;
    engine_watch(&connection->watch, full ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static COLD void lose(struct connection *connection, const char *cause)
{
    set_full(connection, false);
    if (connection->bursting)
        list_remove(&connection->bursting_link);
    if (connection->unconfirmed)
        list_remove(&connection->unconfirmed_link);
    connection->bursting = connection->unconfirmed = false;
    if (favourite == connection)
        favourite = NULL;
    engine_unwatch(&connection->watch);
    close(connection->watch.descriptor);
    connection->watch.descriptor = -1;
    open_count--;
    fabric_lose(connection->peer, "TCP", cause);
}

// ---- Silence
//
// Keepalives watch an idle connection, and this watches one with data to deliver. TCP_USER_TIMEOUT would
// not do: it also ends a connection whose peer is alive but does not read.

static void check_for_silence(struct task *task);
static struct task silence_check = {.run = check_for_silence, .on_any_thread = true};

static void check_connection(struct connection *connection, int64_t now)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    int queued = 0;
    if (ioctl(connection->watch.descriptor, SIOCOUTQ, &queued) != 0 || queued == 0) {
        list_remove(&connection->unconfirmed_link);
        connection->unconfirmed = false;
        connection->silent_since = 0;
        return;
    }
    getsockopt(connection->watch.descriptor, IPPROTO_TCP, TCP_INFO, &info, &length);
    // Probes of a closed window may be minutes apart, so one lost probe proves nothing.
    if (info.tcpi_retransmits == 0 && info.tcpi_probes < 2)
        connection->silent_since = 0;
    else if (connection->silent_since <= now - info.tcpi_last_ack_recv * MILLISECOND)
        connection->silent_since = now;
    else if (now - connection->silent_since >= (settings.silence_timeout - 1) * SECOND)
        lose(connection, strerror(ETIMEDOUT));
}

static void check_for_silence(struct task *task)
{
    int64_t now = clock_now();
    list_each_safely(link, &unconfirmed)
        check_connection(container_of(link, struct connection, unconfirmed_link), now);
    if (!list_is_empty(&unconfirmed))
        engine_queue_at(task, now + SECOND);
}

static COLD void start_confirming(struct connection *connection)
{
    if (list_is_empty(&unconfirmed))
        engine_queue_at(&silence_check, clock_now() + SECOND);
    list_append(&unconfirmed, &connection->unconfirmed_link);
    connection->unconfirmed = true;
}

// ---- Bursts
//
// Most of a short send's cost is its own trip through the network stack. When sends follow one another with
// no poll between, Nagle's algorithm lets the kernel join them. Nothing then waits for this process: the
// kernel holds data only until the receiver acknowledges, which it does as soon as it reads a marked frame.

static bool joins_burst(struct connection *connection)
{
    connection->sends_in_round = connection->round == polls ? connection->sends_in_round + 1 : 1;
    connection->round = polls;
    return connection->sends_in_round == BURST_SENDS;
}

static NOINLINE void start_burst(struct connection *connection)
{
    socket_set(connection->watch.descriptor, IPPROTO_TCP, TCP_NODELAY, 0);
    list_append(&bursting, &connection->bursting_link);
    connection->bursting = true;
}

static NOINLINE void end_bursts(void)
{
    list_each(link, &bursting) {
        struct connection *connection = container_of(link, struct connection, bursting_link);
        socket_set(connection->watch.descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
        connection->bursting = false;
    }
    list_init(&bursting);
}

static void acknowledge_burst(const struct connection *connection)
{
    enum { JUST_THIS_ONCE = 2 }; // an even value leaves later acknowledgements to ride on replies
    socket_set(connection->watch.descriptor, IPPROTO_TCP, TCP_QUICKACK, JUST_THIS_ONCE);
}

// ---- Sending

// A broken socket is readable, so it is left for the reader to lose, once what arrived has been delivered.
static int64_t note_sent(struct connection *connection, ssize_t sent)
{
    if (unlikely(sent < 0)) {
        if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM && !connection->send_error) {
            connection->send_error = errno;
            shutdown(connection->watch.descriptor, SHUT_RDWR);
        }
        return 0;
    }
    if (unlikely(!connection->unconfirmed))
        start_confirming(connection);
    if (sent > STAGING_BYTES)
        engine_note_long_copy();
    transport_bytes[TRANSPORT_TCP].sent += (uint64_t)sent;
    return sent;
}

static void free_parcel(struct parcel *parcel, UNUSED status result)
{
    free(parcel);
}

// The socket took only the start of a packet that counts as sent.
static COLD void queue_rest(struct connection *connection, enum packet_kind kind, const void *header,
                            size_t header_bytes, const void *data, size_t bytes, int64_t sent)
{
    struct parcel *parcel = allocate(sizeof *parcel + bytes);
    parcel_address(parcel, kind, header, header_bytes);
    parcel->payload = buffer_of_bytes(parcel + 1, (int64_t)bytes);
    parcel->done = free_parcel;
    buffer_write(&parcel->payload, 0, data, (int64_t)bytes);
    set_full(connection, true);
    peer_send(connection->peer, parcel);
    parcel->sent = sent;
}

static bool send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes)
{
    struct connection *connection = peer->link;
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
    struct iovec pieces[2 * PARCELS_PER_WRITE];
    char heads[PARCELS_PER_WRITE][HEAD_BYTES_MAX];
    int parcel_count, flags;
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

// Returns whether all that is left of the parcel went in.
static bool batch_add(struct batch *batch, const struct parcel *parcel, unsigned flags)
{
    static char staging[STAGING_BYTES];
    const struct buffer *payload = &parcel->payload;
    char *head = batch->heads[batch->parcel_count++];
    int64_t head_bytes = (int64_t)frame_write_head(head, parcel->kind | flags, parcel->header,
                                                   parcel->header_bytes, payload->bytes);
    batch_add_piece(batch, head + smaller(parcel->sent, head_bytes), head_bytes - parcel->sent);

    if (parcel->is_lent) {
        batch->flags |= MSG_MORE;
        return false;
    }
    int64_t offset = larger(0, parcel->sent - head_bytes);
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

static void finish_parcels(struct peer *peer, int64_t sent)
{
    while (sent > 0 && !peer->failure) {
        struct parcel *parcel = peer_first_parcel(peer);
        int64_t left = frame_bytes(parcel) - parcel->sent;
        parcel->sent += smaller(sent, left);
        if (sent >= left)
            peer_parcel_sent(peer);
        sent -= left;
    }
}

// Returns false if the socket is full.
static bool write_batch(struct connection *connection)
{
    struct batch batch;
    batch.parcel_count = batch.flags = 0;
    batch.piece_count = 0;
    batch.bytes = batch.staged = 0;
    list_each(link, &connection->peer->outbox)
        if (!batch_add(&batch, container_of(link, struct parcel, link),
                       connection->bursting ? FRAME_IN_BURST : 0) ||
            batch.parcel_count == PARCELS_PER_WRITE || batch.bytes >= TURN_BYTES)
            break;
    struct msghdr message = {.msg_iov = batch.pieces, .msg_iovlen = batch.piece_count};
    int64_t sent =
        note_sent(connection, sendmsg(connection->watch.descriptor, &message, batch.flags | MSG_NOSIGNAL));
    finish_parcels(connection->peer, sent);
    return sent == batch.bytes;
}

// The head of a lent parcel leaves with a batch, and then its payload by itself.
static bool write_next(struct connection *connection)
{
    struct parcel *parcel = peer_first_parcel(connection->peer);
    int64_t left = frame_bytes(parcel) - parcel->sent, bytes = smaller(left, LENDING_BYTES_MAX);
    if (!parcel->is_lent || left > parcel->payload.bytes)
        return write_batch(connection);
    ssize_t result = lend_to_socket(connection->watch.descriptor,
                                    parcel->payload.base + parcel->payload.bytes - left, (size_t)bytes);
    if (result == LENDING_REFUSED) {
        parcel->is_lent = false;
        return true;
    }
    int64_t sent = note_sent(connection, result);
    finish_parcels(connection->peer, sent);
    return sent == bytes;
}

static void write_outbox(struct connection *connection)
{
    const struct list *outbox = &connection->peer->outbox;
    connection->writing = true;
    while (!list_is_empty(outbox) && write_next(connection)) {
    }
    connection->writing = false;
    set_full(connection, !list_is_empty(outbox));
}

static void call(struct connection *connection)
{
    if (connection->called)
        return;
    connection->called = true;
    status result = directory_call(connection->peer->process);
    if (result)
        tcp_call_failed(connection->peer->process, result);
}

static void push(struct peer *peer)
{
    struct connection *connection = peer->link;
    if (connection->watch.descriptor < 0)
        call(connection);
    else if (!connection->writing && !connection->full)
        write_outbox(connection);
}

// ---- Receiving

static COLD void lose_at_end(struct connection *connection, int error)
{
    if (connection->send_error)
        error = connection->send_error;
    bool ended = error == 0 || error == ECONNRESET || error == EPIPE;
    lose(connection, ended ? "that process has ended" : strerror(error));
}

// Reads once. A payload that has begun goes straight into its place, and whatever follows it is parsed.
// Returns how much came, and sets `drained` if no more is there.
static int64_t read_socket(struct connection *connection, bool *drained)
{
    static char staging[STAGING_BYTES];
    struct peer *peer = connection->peer;
    const struct sink *sink = &peer->sink;
    int64_t owed = sink->expected - sink->received;
    int64_t direct = sink->buffer.layout ? 0 : smaller(owed, sink->buffer.bytes - sink->received);
    int64_t wanted = 0;
    ssize_t got = 0;
    if (direct > 0) {
        direct = smaller(direct, TURN_BYTES);
        struct iovec pieces[] = {{sink->buffer.base + sink->received, (size_t)direct},
                                 {staging, HEAD_BYTES_MAX}};
        wanted = direct + HEAD_BYTES_MAX;
        got = recvmsg(connection->watch.descriptor, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, 0);
    } else {
        direct = 0;
        wanted = owed > 0 ? smaller(owed + HEAD_BYTES_MAX, STAGING_BYTES) : READ_BYTES;
        got = recv(connection->watch.descriptor, staging, (size_t)wanted, 0);
    }
    *drained = got < wanted;
    if (got <= 0) {
        if (unlikely(got == 0 || errno != EAGAIN))
            lose_at_end(connection, got ? errno : 0);
        return 0;
    }
    transport_bytes[TRANSPORT_TCP].received += (uint64_t)got;
    if (direct > 0)
        peer_sink_filled(peer, smaller(got, direct));
    if (got > direct && !frames_read(&connection->reader, peer, staging, (size_t)(got - direct)))
        lose(connection, "it sent something that is no packet");
    return got;
}

static bool receive(struct connection *connection)
{
    const struct sink *sink = &connection->peer->sink;
    bool drained = false;
    int64_t got = read_socket(connection, &drained);
    if (!drained && sink->received < sink->expected)
        got += read_socket(connection, &drained);
    if (connection->watch.descriptor < 0)
        return true;
    if (got == 0)
        return false;
    if (connection->reader.in_burst)
        acknowledge_burst(connection);
    favoured_polls = favourite == connection ? FAVOURED_POLLS : 0;
    favourite = connection;
    return true;
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct connection *connection = container_of(watch, struct connection, watch);
    if (events & EPOLLOUT)
        write_outbox(connection);
    if (events & ~(uint32_t)EPOLLOUT)
        receive(connection);
}

// Asking epoll first costs a second system call on every message, so the likely sender is read directly.
static bool poll_connections(void)
{
    polls++;
    if (unlikely(!list_is_empty(&bursting)))
        end_bursts();
    bool others_matter = full_count > 0 || directory_is_busy();
    if (favourite && open_count == 1 && !others_matter)
        return receive(favourite);
    if (favourite && favoured_polls > 0 && !others_matter && !job.crowded && polls % POLLS_PER_EPOLL) {
        favoured_polls--;
        return receive(favourite);
    }
    return (open_count > 0 || others_matter) && engine_poll_watches();
}

// ---- Connections

// Asking first takes a trip through the kernel each way, so it pays to send more unasked.
static const struct transport tcp_transport = {
    .name = "tcp", .send_now = send_now, .push = push, .eager_bytes = UNASKED_BYTES_MAX, .takes_loans = true};

static struct connection *connection_of(process_id process)
{
    struct connection *connection = map_get(&connections, process);
    if (connection)
        return connection;
    connection = allocate(sizeof *connection);
    *connection = (struct connection){.watch = {-1, on_ready}};
    map_put(&connections, process, connection);
    return connection;
}

void tcp_attach(struct peer *peer)
{
    static struct source source = {.poll = poll_connections};
    static bool polling;
    if (!polling)
        engine_add_source(&source);
    polling = true;
    struct connection *connection = peer->link = connection_of(peer->process);
    connection->peer = peer;
    peer->transport = &tcp_transport;
}

void tcp_watch_over(struct peer *peer)
{
    struct connection *connection = connection_of(peer->process);
    connection->peer = peer;
    if (connection->watch.descriptor < 0)
        call(connection);
}

bool tcp_wants_connection(process_id process)
{
    const struct connection *connection = map_get(&connections, process);
    return !connection || (connection->watch.descriptor < 0 && !connection->peer->failure);
}

void tcp_connected(process_id process, int socket)
{
    struct connection *connection = connection_of(process);
    connection->watch.descriptor = socket; // first, or a new peer might be called back
    connection->peer = peer_of(process);
    open_count++;
    engine_watch(&connection->watch, EPOLLIN);
    if (connection->peer->transport == &tcp_transport)
        write_outbox(connection);
}

void tcp_call_failed(process_id process, status failure)
{
    struct peer *peer = peer_of(process);
    char own[PEER_NAME_BYTES], other[PEER_NAME_BYTES];
    if (peer->transport == &tcp_transport)
        peer_fail(peer, fail(MPI_ERR_PROC_ABORTED, "%s cannot connect to %s over TCP: %s",
                             fabric_own_name(own), peer_name(peer, other), status_message(failure)));
    else if (status_code(failure) == MPI_ERR_PROC_ABORTED)
        fabric_lose(peer, "TCP", status_message(failure));
}
