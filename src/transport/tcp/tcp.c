// The connections' sockets, and reading from them.
#include "base/clock.h"
#include "base/memory.h"
#include "net/socket.h"
#include "transport/idle_polls.h"
#include "transport/tcp/connection.h"
#include "transport/tcp/directory.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

// This much is read into a staging buffer before its destination is known. For more, the copy would cost more
// than a second system call.
enum { READ_BYTES = 17 * 1024 };

enum { POLLS_PER_EPOLL = 4, FAVOURED_POLLS = 256 };
static const int64_t DELIVERY_CHECK_INTERVAL = 20 * MILLISECOND;

static struct {
    struct map connections; // by connection_id
    int open_count, full_count;
    pid_t owner; // 0 until a socket has been open
    bool is_polled;
    unsigned polls;

    // The connection that was read last, and for how many more polls it is likely to be the next too.
    struct tcp_connection *favourite;
    int favoured_polls;

    // See acknowledge_burst.
    struct tcp_connection *unacknowledged;
    int64_t acknowledge_at;
    int64_t burst_reads; // in a row, from the favourite

    struct idle_polls idle_polls;
    bool is_exiting, was_blocked;
} tcp;

// ---- Sockets

void connection_set_full(struct tcp_connection *connection, bool full)
{
    if (connection->full == full)
        return;
    connection->full = full;
    tcp.full_count += full ? 1 : -1;
    engine_watch(&connection->watch, full ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void connection_open_socket(struct tcp_connection *connection, int socket)
{
    connection->watch.descriptor = socket;
    connection->was_connected = true;
    tcp.open_count++;
    socket_cache_add(connection);
    tcp.owner = getpid();
    engine_watch(&connection->watch, EPOLLIN);
}

void connection_close_socket(struct tcp_connection *connection)
{
    if (connection->watch.descriptor < 0)
        return;
    connection_set_full(connection, false);
    if (connection->bursting)
        list_remove(&connection->bursting_link);
    if (connection->unconfirmed)
        list_remove(&connection->unconfirmed_link);
    connection->bursting = connection->unconfirmed = false;
    connection->writes_stream = connection->reads_stream = connection->awaits_pong = false;
    connection->preamble_bytes = 0;
    connection->send_error = 0;
    connection->silence = (struct silence){0};
    if (tcp.favourite == connection)
        tcp.favourite = NULL;
    if (tcp.unacknowledged == connection)
        tcp.unacknowledged = NULL;
    engine_unwatch(&connection->watch);
    close(connection->watch.descriptor);
    connection->watch.descriptor = -1;
    tcp.open_count--;
    cache_remove(&socket_cache, &connection->cached);
}

bool tcp_has_worked(void)
{
    return tcp.owner != 0;
}

// ---- Exiting
//
// A closed socket is reset as soon as the peer sends anything, such as credit, and what it still held is
// lost.

bool tcp_lingers;

// True if the exit must wait for this stream. That is so for other jobs even without tcp_lingers, since no
// barrier covers them.
static bool is_delivering(struct tcp_connection *connection)
{
    if (!connection || connection->peer->failure ||
        (!tcp_lingers && process_job(connection->peer->process) == job.id))
        return false;
    if (connection->writes_stream && connection->stream->acknowledged < connection->stream->outbox_start)
        connection_release(connection);
    return connection->stream->acknowledged < connection->stream->outbox_start;
}

static bool has_delivered_all(UNUSED void *subject)
{
    for (size_t i = 0; i < tcp.connections.capacity; i++)
        if (is_delivering(tcp.connections.slots[i].value))
            return false;
    return true;
}

static void describe_delivery(UNUSED void *subject, FILE *out)
{
    fputs("until its last messages have arrived", out);
}

// A timer for the wait at exit, since the kernel's acknowledgements wake no sleeper. It also pings a netmod's
// peers: the netmod may never report one that has exited, whereas its host refuses TCP at once.
static void check_delivery(struct task *task)
{
    for (size_t i = 0; i < tcp.connections.capacity; i++) {
        struct tcp_connection *connection = tcp.connections.slots[i].value;
        if (!is_delivering(connection))
            continue;
        if (connection->stands_by)
            tcp_ping(connection->peer, settings.silence_timeout);
        else if (connection->watch.descriptor < 0)
            connection_start(connection, settings.silence_timeout);
    }
    engine_queue_at(task, clock_now() + DELIVERY_CHECK_INTERVAL);
}

bool tcp_is_exiting(void)
{
    return tcp.is_exiting;
}

bool tcp_was_blocked(void)
{
    return tcp.was_blocked;
}

void tcp_await_delivery(void)
{
    struct task check = {.run = check_delivery, .on_any_thread = true};
    if (has_delivered_all(NULL))
        return;
    engine_poll_watches();
    tcp.was_blocked = !tcp_has_worked() && directory_was_refused();
    // Attempts to connect that began inside MPI retry refusals for too long. check_delivery starts new ones.
    for (size_t i = 0; i < tcp.connections.capacity; i++) {
        struct tcp_connection *connection = tcp.connections.slots[i].value;
        if (connection && connection->connecting) {
            directory_cancel(connection->id);
            connection->connecting = false;
        }
    }
    current_call.name = "exit";
    tcp.is_exiting = true;
    engine_queue_at(&check, clock_now() + DELIVERY_CHECK_INTERVAL);
    engine_wait(
        &(struct wait){.is_over = has_delivered_all, .describe = describe_delivery, .external = true});
    engine_unqueue(&check);
}

// The kernel resets a socket that is closed with unread data, which the peer would take for a broken link.
void tcp_stop(void)
{
    tcp.owner = 0;
    directory_close();
    for (size_t i = 0; i < tcp.connections.capacity; i++) {
        const struct tcp_connection *connection = tcp.connections.slots[i].value;
        if (!connection || connection->watch.descriptor < 0)
            continue;
        char unread[READ_BYTES];
        shutdown(connection->watch.descriptor, SHUT_WR);
        recv(connection->watch.descriptor, unread, sizeof unread, 0);
    }
}

__attribute__((destructor)) static void stop_at_exit(void)
{
    if (tcp.owner != getpid() || boot_is_in_use() || !engine_lock_at_exit())
        return;
    tcp_await_delivery();
    tcp_stop();
    engine_unlock();
}

// ---- Receiving

static bool has_read(struct tcp_connection *connection, ssize_t got)
{
    if (unlikely(got == 0 || (got < 0 && errno != EAGAIN)))
        connection_break(connection, got ? errno : connection->send_error);
    return got > 0;
}

static COLD bool read_preamble(struct tcp_connection *connection)
{
    ssize_t got =
        recv(connection->watch.descriptor, (char *)&connection->preamble + connection->preamble_bytes,
             sizeof connection->preamble - connection->preamble_bytes, 0);
    if (!has_read(connection, got))
        return connection->watch.descriptor < 0;
    connection->preamble_bytes =
        (uint8_t)((connection->preamble_bytes + (size_t)got) % sizeof connection->preamble);
    if (connection->preamble_bytes == 0)
        connection_take_preamble(connection);
    return true;
}

// Reads once. A payload that has begun goes straight into its place, and whatever follows it is parsed.
// Returns how much came, and sets `drained` if no more is there.
static int64_t read_stream(struct tcp_connection *connection, bool *drained)
{
    static char staging[STAGING_BYTES];
    const struct receive_stream *incoming = &connection->peer->incoming;
    int64_t owed = incoming->expected - incoming->received;
    int64_t direct = incoming->buffer.layout ? 0 : smaller(owed, incoming->buffer.bytes - incoming->received);
    int64_t wanted = 0;
    ssize_t got = 0;
    if (direct > 0) {
        direct = smaller(direct, TURN_BYTES);
        struct iovec parts[] = {{incoming->buffer.base + incoming->received, (size_t)direct},
                                {staging, HEAD_BYTES_MAX}};
        wanted = direct + HEAD_BYTES_MAX;
        got = recvmsg(connection->watch.descriptor, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    } else {
        direct = 0;
        wanted = owed > 0 ? smaller(owed + HEAD_BYTES_MAX, STAGING_BYTES) : READ_BYTES;
        got = recv(connection->watch.descriptor, staging, (size_t)wanted, 0);
    }
    *drained = got < wanted;
    if (!has_read(connection, got))
        return 0;
    main_endpoint.bytes[TRANSPORT_TCP].received += (uint64_t)got;
    if (direct > 0)
        stream_deliver_in_place(connection->stream, smaller(got, direct));
    if (got > direct && !stream_deliver(connection->stream, staging, (size_t)(got - direct)))
        connection_lose(connection, "it sent something that is no packet");
    return got;
}

static void acknowledge_now(void)
{
    enum { JUST_THIS_ONCE = 2 }; // an even value leaves later acknowledgements to ride on replies
    socket_set(tcp.unacknowledged->watch.descriptor, IPPROTO_TCP, TCP_QUICKACK, JUST_THIS_ONCE);
    tcp.unacknowledged = NULL;
}

// The sender's kernel holds back the rest of a burst until it gets an acknowledgement. Each one costs the
// sender as much as many sends, so in a long burst the receiver lets more of them gather first.
static void acknowledge_burst(struct tcp_connection *connection)
{
    enum { LONG_BURST_READS = 4, GATHERING_MICROSECONDS = 8 };
    if (tcp.unacknowledged == connection)
        return;
    if (tcp.unacknowledged)
        acknowledge_now();
    tcp.unacknowledged = connection;
    if (tcp.burst_reads < LONG_BURST_READS || job.oversubscribed)
        acknowledge_now();
    else
        tcp.acknowledge_at = clock_now() + GATHERING_MICROSECONDS * MICROSECOND;
}

bool connection_receive(struct tcp_connection *connection)
{
    if (unlikely(!connection->reads_stream))
        return read_preamble(connection);
    const struct receive_stream *incoming = &connection->peer->incoming;
    bool drained = false;
    int64_t got = read_stream(connection, &drained);
    if (!drained && incoming->received < incoming->expected)
        got += read_stream(connection, &drained);
    if (connection->watch.descriptor < 0)
        return true;
    if (got == 0)
        return false;
    bool in_burst = connection->stream->reader.in_burst;
    tcp.burst_reads = in_burst && tcp.favourite == connection ? tcp.burst_reads + 1 : 0;
    if (in_burst)
        acknowledge_burst(connection);
    tcp.favoured_polls = tcp.favourite == connection ? FAVOURED_POLLS : 0;
    tcp.favourite = connection;
    return true;
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct tcp_connection *connection = container_of(watch, struct tcp_connection, watch);
    if (events & EPOLLOUT)
        connection_write(connection);
    if (events & ~(uint32_t)EPOLLOUT && watch->descriptor >= 0)
        connection_receive(connection);
}

// Asking epoll first costs a second system call on every message, so the likely sender is read directly.
static bool poll_sockets(void)
{
    bool others_matter = tcp.full_count > 0 || directory_is_busy();
    if (tcp.favourite && tcp.open_count == 1 && !others_matter)
        return connection_receive(tcp.favourite);
    if (tcp.favourite && tcp.favoured_polls > 0 && !others_matter && !job.oversubscribed &&
        ++tcp.polls % POLLS_PER_EPOLL) {
        tcp.favoured_polls--;
        return connection_receive(tcp.favourite);
    }
    return (tcp.open_count > 0 || others_matter) && engine_poll_watches();
}

static bool poll_connections(UNUSED struct source *polled)
{
    connections_end_bursts();
    cache_trim(&socket_cache);
    if (unlikely(tcp.unacknowledged) && clock_now() >= tcp.acknowledge_at)
        acknowledge_now();
    if (connections_are_deferring()) {
        connections_advance_deferred(poll_sockets());
        return true;
    }
    // The rank must not sleep while it owes an acknowledgement.
    return poll_unless_idle(&tcp.idle_polls, poll_sockets) || tcp.unacknowledged;
}

// ---- Peers

static void push(struct peer *peer)
{
    struct tcp_connection *connection = peer->link;
    if (connection->watch.descriptor < 0)
        connection_start(connection, settings.silence_timeout);
    else if (!connection->writing && !connection->full)
        connection_write(connection);
}

void connection_carry_stream(struct tcp_connection *connection)
{
    // A rendezvous takes a trip through the kernel each way, so it pays to send more eagerly.
    static const struct transport transport = {.name = "tcp",
                                               .send_now = tcp_send_now,
                                               .push = push,
                                               .eager_bytes = UNASKED_BYTES_MAX,
                                               .has_zero_copy = true};
    static struct source source = {.poll = poll_connections};
    if (!tcp.is_polled)
        engine_add_source(main_worker, &source);
    tcp.is_polled = true;
    connection->stands_by = false;
    connection->peer->link = connection;
    connection->peer->transport = &transport;
}

struct tcp_connection *tcp_connection_of(connection_id id)
{
    return map_get(&tcp.connections, id);
}

static connection_id id_of(const struct peer *peer, int rail)
{
    return peer->process | (uint64_t)rail << RAIL_SHIFT;
}

void tcp_detach(struct peer *peer)
{
    for (int rail = 0; rail < RAILS_MAX; rail++) {
        struct tcp_connection *connection = tcp_connection_of(id_of(peer, rail));
        if (!connection)
            continue;
        peer_fail(connection->peer, peer->failure);
        connection_close_socket(connection);
        connection_finish_deferred(connection, 0);
        directory_cancel(connection->id);
        if (!connection->stands_by)
            stream_release(connection->stream, UINT64_MAX);
    }
}

static struct tcp_connection *connection_new(struct peer *peer, int rail, struct reliable_stream *stream)
{
    struct tcp_connection *connection = allocate(sizeof *connection);
    *connection = (struct tcp_connection){
        .watch = {-1, on_ready}, .id = id_of(peer, rail), .peer = peer, .stream = stream};
    list_init(&connection->deferred);
    map_put(&tcp.connections, connection->id, connection);
    return connection;
}

static void attach(struct peer *peer, int rail)
{
    struct reliable_stream *stream = allocate(sizeof *stream);
    stream_init(stream, peer);
    connection_carry_stream(connection_new(peer, rail, stream));
}

void tcp_attach(struct peer *peer)
{
    attach(peer, 0);
}

int tcp_rail_count(const struct peer *peer)
{
    if (peer->transport->push != push)
        return 1;
    struct tcp_connection *connection = peer->link;
    if (connection->rail_count == 0)
        connection->rail_count = (int)smaller(directory_count_rails(peer->process), settings.rails);
    return connection->rail_count;
}

struct peer *tcp_rail(struct peer *peer, int rail)
{
    static struct traffic uncounted;
    if (rail == 0)
        return peer;
    const struct tcp_connection *connection = tcp_connection_of(id_of(peer, rail));
    if (connection)
        return connection->peer;
    struct peer *made = allocate(sizeof *made);
    *made = (struct peer){.endpoint = peer->endpoint, .traffic = &uncounted, .process = peer->process};
    list_init(&made->outbox);
    attach(made, rail);
    return made;
}

void tcp_stand_by(struct peer *peer, struct reliable_stream *stream, const struct tcp_standby *standby)
{
    struct tcp_connection *connection = connection_new(peer, 0, stream);
    connection->standby = standby;
    connection->stands_by = true;
}
