// Finds out that a netmod passes no traffic to a peer, and moves that peer's stream to TCP.
//
// A library may report the fault, or may wait for ever. Silence alone proves nothing, since the peer may be
// computing. So a connection that has stalled pings the peer over TCP. If the peer answers there again and
// again while nothing passes the netmod, the netmod is at fault. The first message to a peer thus tests the
// fabric, at no cost to a job whose fabric works.
#include "base/clock.h"
#include "base/memory.h"
#include "transport/netmod/connection.h"
#include "transport/tcp/tcp.h"

enum {
    ANSWERS_MIN = 3,
    DRAIN_SECONDS = 5,
    // The first few peers get a TCP connection right away, which shows whether TCP works here at all.
    PEERS_TRIED_OVER_TCP = 4,
    TRY_SECONDS = 25,
};

static void check_connections(struct task *task);

static struct {
    struct list watched;
    struct task next_check;
    int attached;
    bool has_failed_over;
    char devices[NOTE_BYTES / 2]; // a copy, for messages after the netmod has been closed
} failover = {.watched = EMPTY_LIST(failover.watched),
              .next_check = {.run = check_connections, .on_any_thread = true}};

// ---- Leaving the netmod

static void note_pending(struct network_operation *operation, void *any)
{
    *(bool *)any |= operation->pending > 0;
}

static void start_draining(struct netmod_connection *connection)
{
    if (connection->state >= CONNECTION_DRAINING)
        return;
    connection->state = CONNECTION_DRAINING;
    connection->stalled_seconds = 0;
    // Over a software transport, a put may still lie in a kernel's buffer, and land after its resend.
    connection->fences = !netmod->has_adapter && rdma_has_posted_put(connection);
    connection_disconnect(connection);
    connection_mark_busy(connection);
    failover_watch(connection);
}

static void release_if_draining(struct netmod_connection *connection)
{
    if (connection->state == CONNECTION_DRAINING)
        connection_release_memory(connection);
}

static void move_if_draining(struct netmod_connection *connection)
{
    if (connection->state != CONNECTION_DRAINING)
        return;
    connection->state = CONNECTION_ON_TCP;
    failover_unwatch_if_idle(connection);
    tcp_take_over(connection->to.peer, connection->fences);
    rdma_go_on_by_packets(connection);
    engine_notify();
}

// Closing the library is the only sure way to keep it from touching memory. All peers move to TCP.
static void shut_down(void)
{
    netmod_each_connection(start_draining);
    netmod_each_connection(release_if_draining);
    netmod_close();
    netmod_each_connection(move_if_draining);
}

void failover_advance(struct netmod_connection *connection)
{
    bool is_pending = false;
    if (connection->state == CONNECTION_BROKEN) {
        failover_watch(connection);
        tcp_ping(connection->to.peer, settings.silence_timeout);
    } else if (connection->state == CONNECTION_DRAINING) {
        connection_each_operation(connection, note_pending, &is_pending);
        if (is_pending)
            return;
        release_if_draining(connection);
        move_if_draining(connection);
    }
}

// ---- What TCP finds out

static void on_answered(struct peer *peer)
{
    struct netmod_connection *connection = netmod_connection_of(peer);
    connection->answers++;
    if (connection->state == CONNECTION_BROKEN)
        start_draining(connection);
}

static void on_peer_moved(struct peer *peer, bool fences)
{
    struct netmod_connection *connection = netmod_connection_of(peer);
    char name[PEER_NAME_BYTES];
    if (connection->cause) {
        SCOPED char *text =
            format_string("%s on %s passes no traffic to %s (%s); such pairs of ranks go on over TCP",
                          netmod_transport.name, failover.devices, peer_name(peer, name), connection->cause);
        boot_warn_once(WARNING_FAILOVER, text);
    }
    failover.has_failed_over = true;
    netmod_doubt();
    start_draining(connection);
    if (fences && netmod)
        shut_down();
}

// A firewall may block TCP to a peer that is merely computing, so a stall alone does not prove the peer lost.
static void on_unreachable(struct peer *peer, const char *why, bool was_connected)
{
    struct netmod_connection *connection = netmod_connection_of(peer);
    bool has_stalled_long = connection->stalled_seconds >= settings.silence_timeout;
    bool is_gone = tcp_is_exiting() ? has_stalled_long || !tcp_was_blocked()
                                    : has_stalled_long && (tcp_has_worked() || !netmod_has_received());
    if (connection->state == CONNECTION_ACTIVE && !was_connected && !is_gone)
        return;
    SCOPED char *cause =
        format_string("%s on %s, and over TCP: %s", connection->cause ? connection->cause : "no answer",
                      failover.devices, why);
    fabric_lose(peer, netmod_transport.name, cause);
}

void failover_attach(struct netmod_connection *connection)
{
    static const struct tcp_standby standby = {on_answered, on_peer_moved, on_unreachable};
    if (failover.attached == 0)
        memcpy(failover.devices, netmod->devices, sizeof failover.devices);
    tcp_stand_by(connection->to.peer, &connection->stream, &standby);
    // This attempt is brief, since TCP may be blocked for good, and deadlock detection waits for it to end.
    if (failover.attached++ < PEERS_TRIED_OVER_TCP)
        tcp_ping(connection->to.peer, smaller(settings.silence_timeout, TRY_SECONDS));
}

// ---- Watching

static bool is_idle(const struct netmod_connection *connection)
{
    if (connection->state != CONNECTION_ACTIVE)
        return connection->state >= CONNECTION_ON_TCP;
    return connection->stream.acknowledged == connection->stream.sent && !connection->arriving &&
           list_is_empty(&connection->transfers) && list_is_empty(&connection->to.peer->outbox);
}

// While a transfer is pending, acknowledgements do not count as progress: messages may still pass on one
// adapter while a stripe is stuck on another.
static uint64_t progress_of(const struct netmod_connection *connection)
{
    bool awaits_transfer = connection->arriving || rdma_awaits_netmod(connection);
    return connection->transfers_ended + (awaits_transfer ? 0 : connection->stream.acknowledged);
}

void failover_start_watching(struct netmod_connection *connection)
{
    connection->progress_seen = progress_of(connection);
    if (list_is_empty(&failover.watched))
        engine_queue_at(&failover.next_check, clock_now() + SECOND);
    list_append(&failover.watched, &connection->watched_link);
    connection->watched = true;
}

// The timer stops as soon as it can, because deadlock detection waits for running timers.
void failover_unwatch_if_idle(struct netmod_connection *connection)
{
    if (!connection->watched || !is_idle(connection))
        return;
    list_remove(&connection->watched_link);
    connection->watched = false;
    connection->stalled_seconds = connection->answers = 0;
    if (list_is_empty(&failover.watched))
        engine_unqueue(&failover.next_check);
}

// Half of fabric_timeout passes before the first ping. After a failover, a netmod gets less time until it has
// delivered something, or each new peer of a dead adapter would cost the whole timeout.
static void check_progress(struct netmod_connection *connection)
{
    uint64_t progress = progress_of(connection);
    int64_t patience =
        failover.has_failed_over && !netmod_has_received() ? 1 : (settings.fabric_timeout + 1) / 2;
    if (progress != connection->progress_seen)
        connection->stalled_seconds = connection->answers = 0;
    else
        connection->stalled_seconds++;
    connection->progress_seen = progress;
    connection->wants_ack |=
        connection->stalled_seconds > 0 && connection->stream.acknowledged != connection->stream.sent;
    connection_mark_busy(connection);
    if (connection->stalled_seconds < patience) {
        connection->answers = 0;
    } else if (connection->answers < larger(patience, ANSWERS_MIN)) {
        tcp_ping(connection->to.peer, settings.silence_timeout);
    } else {
        SCOPED char *cause = format_string("no answer for %d s", connection->stalled_seconds);
        netmod_fail(&connection->to, cause);
    }
}

static void check_connections(struct task *task)
{
    bool is_stuck = false;
    list_each_safely(link, &failover.watched) {
        struct netmod_connection *connection = container_of(link, struct netmod_connection, watched_link);
        if (connection->state == CONNECTION_DRAINING) {
            is_stuck |= ++connection->stalled_seconds > DRAIN_SECONDS;
        } else if (connection->state == CONNECTION_BROKEN) {
            failover_advance(connection);
        } else if (is_idle(connection)) {
            sending_release_acknowledged(connection);
            failover_unwatch_if_idle(connection);
        } else {
            check_progress(connection);
        }
    }
    if (is_stuck)
        shut_down();
    if (!list_is_empty(&failover.watched))
        engine_queue_at(task, clock_now() + SECOND);
}

// ---- Exiting

static void ask_for_ack(struct netmod_connection *connection)
{
    if (connection->state != CONNECTION_ACTIVE || connection->stream.acknowledged == connection->stream.sent)
        return;
    connection->wants_ack = true;
    connection_mark_busy(connection);
}

void failover_await_delivery(void)
{
    netmod_each_connection(ask_for_ack);
    tcp_await_delivery();
}
