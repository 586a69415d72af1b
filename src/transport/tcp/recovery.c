// Making a connection, making it again, and resuming the stream on it. Both ends do the same:
//
//   A                                                        B
//   reads the old socket to its end                          likewise
//                <------------- new socket ------------->
//                -- PREAMBLE_RESUME: bytes received ---->    rewinds to that position
//   rewinds      <--- PREAMBLE_RESUME: bytes received ---
//                <------------- the streams ------------>
//
// An end with nothing unacknowledged sends its stream without waiting for the other's preamble.
//
// A broken connection says nothing about the process at its other end, so a peer fails here only when no
// new connection can be made. The launcher is the one to say that a rank has died.
#include "base/clock.h"
#include "base/memory.h"
#include "net/socket.h"
#include "transport/tcp/connection.h"
#include "transport/tcp/directory.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

// A refused connection is retried for a while: the cause may be a firewall, and not a peer that has ended.
enum { REFUSAL_SECONDS = 3, OTHER_JOB_REFUSAL_SECONDS = 1, LAST_TRY_SECONDS = 7 };

// An idle client may learn of a reset only by its next keepalive.
enum { CLIENT_RETURN_SECONDS = 20 };

static bool is_in_own_job(const struct tcp_connection *connection)
{
    return process_job(connection->peer->process) == job.id;
}

static bool ended_in_order(int error)
{
    return error == 0 || error == EPIPE;
}

// ---- Connecting

static void give_up_on_client(struct task *task)
{
    const struct tcp_connection *connection = container_of(task, struct tcp_connection, client_overdue);
    if (!connection->peer->failure)
        tcp_connect_failed(connection->id, fail(MPI_ERR_OTHER, "it has not connected to the port again"));
}

static void connect_within(struct tcp_connection *connection, int64_t seconds, int64_t refusal_seconds)
{
    if (connection->connecting)
        return;
    connection->connecting = true;
    if (directory_is_unmet_client(connection->id) && !ended_in_order(connection->loss)) {
        connection->client_overdue.run = give_up_on_client;
        engine_queue_at(&connection->client_overdue, clock_now() + CLIENT_RETURN_SECONDS * SECOND);
        return;
    }
    // Once this process has left MPI, most refusals come from peers that have exited. So they are retried
    // only after a reset, and briefly.
    if (!boot_is_in_use())
        refusal_seconds = ended_in_order(connection->loss) ? 0 : smaller(refusal_seconds, REFUSAL_SECONDS);
    status result = directory_connect(connection->id, (struct connect_limits){seconds, refusal_seconds});
    if (result)
        tcp_connect_failed(connection->id, result);
}

void connection_start(struct tcp_connection *connection, int64_t seconds)
{
    connect_within(connection, seconds,
                   is_in_own_job(connection) ? REFUSAL_SECONDS : OTHER_JOB_REFUSAL_SECONDS);
}

// No launcher reports a death in another job, so such a peer's refusals are retried only briefly.
void connection_seek_other_path(struct tcp_connection *connection)
{
    connect_within(connection, settings.silence_timeout,
                   is_in_own_job(connection) ? settings.silence_timeout : REFUSAL_SECONDS);
}

// A socket to another job stays open, since its end is the only sign that the process there has died.
bool connection_may_rest(struct tcp_connection *connection)
{
    if (connection->stands_by)
        return !connection->connecting && !connection->awaits_pong && !connection->reads_stream;
    if (!is_in_own_job(connection) || connection->standby || connection->connecting ||
        !connection->reads_stream || !list_is_empty(&connection->peer->outbox) ||
        !list_is_empty(&connection->deferred))
        return false;
    connection_release(connection);
    return connection->stream->acknowledged == connection->stream->sent;
}

// After shutdown the kernel acknowledges no more data, so reading to the end gets all that it acknowledged.
void connection_shut(struct tcp_connection *connection)
{
    shutdown(connection->watch.descriptor, SHUT_RDWR);
    while (connection->watch.descriptor >= 0)
        connection_receive(connection);
}

// Only a brief attempt to reconnect follows an orderly end or a timeout. An orderly end usually means that
// the peer has exited or that its cache.c closed the socket, but may be a reset whose error splice has
// swallowed. A timeout has used up silence_timeout already.
void connection_break(struct tcp_connection *connection, int error)
{
    bool rests = error == 0 && connection_may_rest(connection);
    connection_close_socket(connection);
    connection->loss = error;
    if (rests)
        return;
    if (ended_in_order(error) || error == ETIMEDOUT)
        connect_within(connection, smaller(settings.silence_timeout, LAST_TRY_SECONDS),
                       is_in_own_job(connection) ? REFUSAL_SECONDS : OTHER_JOB_REFUSAL_SECONDS);
    else
        connection_seek_other_path(connection);
}

void connection_lose(struct tcp_connection *connection, const char *cause)
{
    connection_close_socket(connection);
    if (connection->standby)
        connection->standby->unreachable(connection->peer, cause, true);
    else
        fabric_lose(connection->peer, "TCP", cause);
}

void tcp_connect_delayed(connection_id id, const char *why)
{
    const struct tcp_connection *connection = tcp_connection_of(id);
    if (!connection->stands_by)
        connection_warn_of_silence(connection, why);
}

void tcp_connect_failed(connection_id id, status failure)
{
    struct tcp_connection *connection = tcp_connection_of(id);
    struct peer *peer = connection->peer;
    const char *why = status_message(failure);
    char own[PEER_NAME_BYTES], other[PEER_NAME_BYTES];
    connection->connecting = false;
    if (connection->watch.descriptor >= 0)
        return;
    if (connection->was_connected && ended_in_order(connection->loss)) {
        connection_lose(connection, "that process has ended");
    } else if (connection->was_connected) {
        SCOPED char *cause =
            format_string("%s, and no new one can be made: %s", strerror(connection->loss), why);
        connection_lose(connection, cause);
    } else if (connection->standby) {
        connection->standby->unreachable(peer, why, status_code(failure) == MPI_ERR_PROC_ABORTED);
    } else {
        peer_fail(peer, fail(MPI_ERR_PROC_ABORTED, "%s cannot connect to %s over TCP: %s",
                             fabric_own_name(own), peer_name(peer, other), why));
    }
}

bool tcp_accepts(process_id process, bool is_first)
{
    const struct tcp_connection *connection = tcp_connection_of(process);
    return !connection || (!connection->peer->failure && !(is_first && connection->was_connected));
}

// ---- Resuming

static void lose_to_gap(struct tcp_connection *connection)
{
    connection_lose(connection,
                    "it broke, and something on the way had acknowledged data that never arrived");
}

// If all is acknowledged, there is no need to wait until the peer says where to resume.
static void try_to_resume(struct tcp_connection *connection)
{
    struct reliable_stream *stream = connection->stream;
    if (connection->stands_by || connection->writes_stream ||
        (!connection->reads_stream && stream->acknowledged != stream->sent))
        return;
    connection_finish_deferred(connection, INT64_MAX);
    if (connection->peer->failure)
        return;
    if (!stream_rewind(stream, connection->reads_stream ? connection->preamble.received : stream->sent)) {
        lose_to_gap(connection);
    } else if (connection->watch.descriptor >= 0) {
        connection->writes_stream = true;
        connection_write(connection);
    }
}

static void announce_resume(struct tcp_connection *connection)
{
    const struct reliable_stream *stream = connection->stream;
    connection_send_preamble(connection, (struct tcp_preamble){PREAMBLE_RESUME, connection->fences,
                                                               stream->received, stream->acknowledged});
    try_to_resume(connection);
}

static void take_resume(struct tcp_connection *connection)
{
    const struct tcp_standby *standby = connection->standby;
    if (connection->preamble.acknowledged > connection->stream->received) {
        lose_to_gap(connection);
        return;
    }
    connection->reads_stream = true;
    if (!connection->stands_by)
        connection->standby = NULL;
    if (standby)
        standby->peer_moved(connection->peer, connection->preamble.fences);
    try_to_resume(connection);
}

void connection_take_preamble(struct tcp_connection *connection)
{
    if (connection->preamble.kind == PREAMBLE_RESUME) {
        take_resume(connection);
    } else if (connection->stands_by && connection->preamble.kind == PREAMBLE_PING) {
        connection_send_preamble(connection, (struct tcp_preamble){.kind = PREAMBLE_PONG});
    } else if (connection->stands_by) {
        connection->awaits_pong = false;
        connection->standby->answered(connection->peer);
    }
}

static void tell_of_other_rail(const struct tcp_connection *connection, int socket)
{
    struct interface_name old = socket_interface(connection->watch.descriptor),
                          new = socket_interface(socket);
    char name[PEER_NAME_BYTES];
    if (connection->stands_by || strcmp(old.text, new.text) == 0)
        return;
    SCOPED char *text = format_string("%s no longer reaches %s; the traffic moves to %s", old.text,
                                      peer_name(connection->peer, name), new.text);
    boot_warn_once(WARNING_FAILOVER, text);
}

void tcp_connected(connection_id id, int socket)
{
    struct peer *peer = peer_of(id & ~RAIL_BITS);
    if (!peer->failure)
        peer = tcp_rail(peer, (int)((id & RAIL_BITS) >> RAIL_SHIFT));
    struct tcp_connection *connection = tcp_connection_of(id);
    // Warn only if the old socket had fallen silent. After a mere reset, any address may answer first.
    if (connection && silence_calls_for_new_socket(&connection->silence))
        tell_of_other_rail(connection, socket);
    if (connection && connection->watch.descriptor >= 0) {
        connection->connecting = true;
        connection_shut(connection);
    }
    if (!connection || peer->failure) {
        close(socket);
        return;
    }
    engine_unqueue(&connection->client_overdue);
    directory_cancel(id); // a new peer may have begun to connect back
    connection->connecting = false;
    connection_open_socket(connection, socket);
    if (connection->stands_by)
        connection->standby->answered(peer);
    else
        announce_resume(connection);
}

// ---- Standing by

void tcp_ping(struct peer *peer, int64_t seconds)
{
    struct tcp_connection *connection = tcp_connection_of(peer->process);
    if (connection->watch.descriptor < 0) {
        connection_start(connection, seconds);
    } else if (!connection->awaits_pong) {
        connection->awaits_pong = true;
        connection_send_preamble(connection, (struct tcp_preamble){.kind = PREAMBLE_PING});
    }
}

void tcp_take_over(struct peer *peer, bool fences)
{
    struct tcp_connection *connection = tcp_connection_of(peer->process);
    connection->fences = fences;
    connection_carry_stream(connection);
    if (connection->reads_stream)
        connection->standby = NULL;
    if (connection->watch.descriptor >= 0)
        announce_resume(connection);
    else
        connection_start(connection, settings.silence_timeout);
}
