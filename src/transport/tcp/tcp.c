// The connections: making them, reading from them and losing them.
#include "transport/tcp/tcp.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "net/socket.h"
#include "transport/tcp/connection.h"
#include "transport/tcp/directory.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

// This much is read before it is known where it goes. Beyond that, a copy costs more than a call.
enum { READ_BYTES = 17 * 1024 };

enum { POLLS_PER_EPOLL = 4, FAVOURED_POLLS = 256 };

static struct map connections; // by process
static int open_count, full_count;

// The connection that was read last, and for how many more polls it is likely to be the next too.
static struct tcp_connection *favourite;
static int favoured_polls;

void connection_set_full(struct tcp_connection *connection, bool full)
{
    if (connection->full == full)
        return;
    connection->full = full;
    full_count += full ? 1 : -1;
    engine_watch(&connection->watch, full ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void connection_lose(struct tcp_connection *connection, const char *cause)
{
    connection_set_full(connection, false);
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

static void start_connecting(struct tcp_connection *connection, int64_t seconds)
{
    if (connection->connecting)
        return;
    connection->connecting = true;
    status result = directory_connect(connection->peer->process, (int)seconds);
    if (result)
        tcp_connect_failed(connection->peer->process, result);
}

static void push(struct peer *peer)
{
    struct tcp_connection *connection = peer->link;
    if (connection->watch.descriptor < 0)
        start_connecting(connection, settings.silence_timeout);
    else if (!connection->writing && !connection->full)
        connection_write_outbox(connection);
}

// ---- Receiving

static COLD void lose_at_end(struct tcp_connection *connection, int error)
{
    if (connection->send_error)
        error = connection->send_error;
    bool ended = error == 0 || error == ECONNRESET || error == EPIPE;
    connection_lose(connection, ended ? "that process has ended" : strerror(error));
}

// Reads once. A payload that has begun goes straight into its place, and whatever follows it is parsed.
// Returns how much came, and sets `drained` if no more is there.
static int64_t read_socket(struct tcp_connection *connection, bool *drained)
{
    static char staging[STAGING_BYTES];
    struct peer *peer = connection->peer;
    const struct receive_stream *incoming = &peer->incoming;
    int64_t owed = incoming->expected - incoming->received;
    int64_t direct = incoming->buffer.layout ? 0 : smaller(owed, incoming->buffer.bytes - incoming->received);
    int64_t wanted = 0;
    ssize_t got = 0;
    if (direct > 0) {
        direct = smaller(direct, TURN_BYTES);
        struct iovec pieces[] = {{incoming->buffer.base + incoming->received, (size_t)direct},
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
    main_endpoint.bytes[TRANSPORT_TCP].received += (uint64_t)got;
    if (direct > 0)
        peer_incoming_filled(peer, smaller(got, direct));
    if (got > direct && !frames_read(&connection->reader, peer, staging, (size_t)(got - direct)))
        connection_lose(connection, "it sent something that is no packet");
    return got;
}

// The sender's kernel holds the rest of the burst back until this.
static void acknowledge_burst(const struct tcp_connection *connection)
{
    enum { JUST_THIS_ONCE = 2 }; // an even value leaves later acknowledgements to ride on replies
    socket_set(connection->watch.descriptor, IPPROTO_TCP, TCP_QUICKACK, JUST_THIS_ONCE);
}

static bool receive(struct tcp_connection *connection)
{
    const struct receive_stream *incoming = &connection->peer->incoming;
    bool drained = false;
    int64_t got = read_socket(connection, &drained);
    if (!drained && incoming->received < incoming->expected)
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
    struct tcp_connection *connection = container_of(watch, struct tcp_connection, watch);
    if (events & EPOLLOUT)
        connection_write_outbox(connection);
    if (events & ~(uint32_t)EPOLLOUT)
        receive(connection);
}

// Asking epoll first costs a second system call on every message, so the likely sender is read directly.
static bool poll_connections(UNUSED struct source *polled)
{
    static unsigned polls;
    connections_end_bursts();
    bool others_matter = full_count > 0 || directory_is_busy();
    if (favourite && open_count == 1 && !others_matter)
        return receive(favourite);
    if (favourite && favoured_polls > 0 && !others_matter && !job.crowded && ++polls % POLLS_PER_EPOLL) {
        favoured_polls--;
        return receive(favourite);
    }
    return (open_count > 0 || others_matter) && engine_poll_watches();
}

// ---- Connections

// Asking first takes a trip through the kernel each way, so it pays to send more unasked.
static const struct transport tcp_transport = {.name = "tcp",
                                               .send_now = tcp_send_now,
                                               .push = push,
                                               .eager_bytes = UNASKED_BYTES_MAX,
                                               .has_zero_copy = true};

static struct tcp_connection *connection_of(process_id process)
{
    struct tcp_connection *connection = map_get(&connections, process);
    if (connection)
        return connection;
    connection = allocate(sizeof *connection);
    *connection = (struct tcp_connection){.watch = {-1, on_ready}};
    map_put(&connections, process, connection);
    return connection;
}

void tcp_attach(struct peer *peer)
{
    static struct source source = {.poll = poll_connections};
    static bool polling;
    if (!polling)
        engine_add_source(main_worker, &source);
    polling = true;
    struct tcp_connection *connection = peer->link = connection_of(peer->process);
    connection->peer = peer;
    peer->transport = &tcp_transport;
}

void tcp_watch_over(struct peer *peer)
{
    struct tcp_connection *connection = connection_of(peer->process);
    connection->peer = peer;
    // TCP may be blocked for good here, and no deadlock is proved while a connection is being made.
    if (connection->watch.descriptor < 0)
        start_connecting(connection, smaller(settings.silence_timeout, SILENCE_WARNING_SECONDS));
}

bool tcp_wants_connection(process_id process)
{
    const struct tcp_connection *connection = map_get(&connections, process);
    return !connection || (connection->watch.descriptor < 0 && !connection->peer->failure);
}

void tcp_connected(process_id process, int socket)
{
    struct tcp_connection *connection = connection_of(process);
    connection->watch.descriptor = socket; // first, or a new peer might connect back
    connection->peer = peer_of(process);
    open_count++;
    engine_watch(&connection->watch, EPOLLIN);
    if (connection->peer->transport == &tcp_transport)
        connection_write_outbox(connection);
}

void tcp_connect_delayed(process_id process, const char *why)
{
    if (peer_of(process)->transport == &tcp_transport)
        connection_warn_of_silence(connection_of(process), why);
}

void tcp_connect_failed(process_id process, status failure)
{
    struct peer *peer = peer_of(process);
    char own[PEER_NAME_BYTES], other[PEER_NAME_BYTES];
    if (peer->transport == &tcp_transport)
        peer_fail(peer, fail(MPI_ERR_PROC_ABORTED, "%s cannot connect to %s over TCP: %s",
                             fabric_own_name(own), peer_name(peer, other), status_message(failure)));
    else if (status_code(failure) == MPI_ERR_PROC_ABORTED)
        fabric_lose(peer, "TCP", status_message(failure));
}
