// Finds out that a netmod passes no traffic to a peer, and moves that peer's stream to TCP.
//
// A library may report the fault, or may wait for ever. Silence alone proves nothing, since the peer may be
// computing. So a connection that has stalled pings the peer over TCP. If the peer answers there again and
// again while nothing passes the netmod, the netmod is at fault. The first message to a peer thus tests the
// fabric, at no cost to a job whose fabric works.
//
// That takes fabric_timeout, which a dead adapter must not cost again for each peer. So after a failover,
// connections that may share its cause are *suspect*, and have only a few SUSPECT_INTERVALs to answer.
#include "base/clock.h"
#include "base/memory.h"
#include "engine/blocked.h"
#include "transport/netmod/connection.h"
#include "transport/tcp/tcp.h"

enum {
    ANSWERS_MIN = 3,
    DRAIN_SECONDS = 5,
    // The first few peers get a TCP connection right away, which shows whether TCP works here at all.
    PEERS_TRIED_OVER_TCP = 4,
    TRY_SECONDS = 25,
};

static const int64_t SUSPECT_INTERVAL = 100 * MILLISECOND;

static void check_connections(struct task *task);

static struct {
    struct list watched;
    struct task next_check;
    int64_t next_second;
    int attached;
    bool *is_host_suspect; // from a failover until the netmod hears from that host; NULL before the first
    char devices[NOTE_BYTES / 2]; // a copy, for messages after the netmod has been closed
} failover = {.watched = EMPTY_LIST(failover.watched),
              .next_check = {.run = check_connections, .on_any_thread = true}};

static int host_of(const struct netmod_connection *connection)
{
    return job.host_of[process_rank(connection->to.peer->process)];
}

// Either the peer's adapter has failed others, or this rank's may be dead.
static bool is_suspect(const struct netmod_connection *connection)
{
    return failover.is_host_suspect && connection->state == CONNECTION_ACTIVE &&
           (failover.is_host_suspect[host_of(connection)] || !netmod_has_received());
}

void failover_clear_suspicion(const struct netmod_connection *connection)
{
    if (unlikely(failover.is_host_suspect) && connection->state == CONNECTION_ACTIVE)
        failover.is_host_suspect[host_of(connection)] = false;
}

static void forget_cut_off(struct netmod_connection *connection)
{
    blocked_context.standstills_wanted -= connection->awaits_standstill;
    connection->is_cut_off = connection->awaits_standstill = false;
}

static void note_progress(struct netmod_connection *connection)
{
    connection->stalled_seconds = connection->answers = 0;
    failover_clear_suspicion(connection);
    if (unlikely(connection->is_cut_off))
        forget_cut_off(connection);
}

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
    forget_cut_off(connection);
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
    if (!failover.is_host_suspect)
        failover.is_host_suspect = allocate_zeroed((size_t)job.host_count, sizeof *failover.is_host_suspect);
    failover.is_host_suspect[host_of(connection)] = true;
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
    if (connection->state == CONNECTION_ACTIVE && !was_connected && !is_gone) {
        connection->is_cut_off = true;
        return;
    }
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
        return connection->state >= CONNECTION_ON_TCP && !connection->finished_early_to;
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
        engine_queue_at(&failover.next_check, failover.next_second = clock_now() + SECOND);
    if (is_suspect(connection))
        engine_queue_at(&failover.next_check, clock_now() + SUSPECT_INTERVAL);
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
    note_progress(connection);
    if (list_is_empty(&failover.watched))
        engine_unqueue(&failover.next_check);
}

// Neither path brings an answer, but behind a firewall that is also how a peer that computes looks. It is
// lost once the launcher sees every rank inside MPI, and nothing moves.
static void check_cut_off(struct netmod_connection *connection)
{
    unsigned standstills = blocked_job_standstills(STANDSTILL_POSSIBLE);
    char name[PEER_NAME_BYTES];
    SCOPED char *cause = format_string("no answer on %s for %d s, and TCP does not connect", failover.devices,
                                       connection->stalled_seconds);
    if (!connection->awaits_standstill) {
        SCOPED char *text = format_string("%s: %s; the job waits, since that rank may be computing",
                                          peer_name(connection->to.peer, name), cause);
        boot_warn_once(WARNING_OUTAGE, text);
        connection->awaits_standstill = true;
        connection->standstills_seen = standstills;
        blocked_context.standstills_wanted++;
    } else if (standstills != connection->standstills_seen) {
        fabric_lose(connection->to.peer, netmod_transport.name, cause);
    }
}

// Half of fabric_timeout passes before the first ping, unless the connection is suspect.
static void check_progress(struct netmod_connection *connection, bool is_new_second)
{
    uint64_t progress = progress_of(connection);
    if (progress != connection->progress_seen) {
        connection->progress_seen = progress;
        note_progress(connection);
        connection_mark_busy(connection);
        return;
    }
    int64_t patience = is_suspect(connection) ? 0 : (settings.fabric_timeout + 1) / 2;
    connection->stalled_seconds += is_new_second;
    connection->wants_ack |= patience == 0 || connection->stream.acknowledged != connection->stream.sent;
    connection_mark_busy(connection);
    if (connection->is_cut_off && connection->stalled_seconds >= settings.silence_timeout)
        check_cut_off(connection);
    if (connection->stalled_seconds < patience || connection->state != CONNECTION_ACTIVE) {
        connection->answers = 0;
    } else if (connection->answers < larger(patience, ANSWERS_MIN)) {
        tcp_ping(connection->to.peer, settings.silence_timeout);
    } else {
        SCOPED char *cause = patience ? format_string("no answer for %d s", connection->stalled_seconds)
                                      : duplicate_string("no answer, as with other ranks");
        netmod_fail(&connection->to, cause);
    }
}

// A suspect that has stalled for long is at a peer that computes, and is checked like any other.
static bool needs_quick_check(const struct netmod_connection *connection)
{
    return is_suspect(connection) && (connection->stalled_seconds < 2 || connection->answers > 0);
}

static void check_connections(struct task *task)
{
    int64_t now = clock_now();
    bool is_new_second = now >= failover.next_second, is_stuck = false, has_suspects = false;
    if (is_new_second)
        failover.next_second = now + SECOND;
    list_each_safely(link, &failover.watched) {
        struct netmod_connection *connection = container_of(link, struct netmod_connection, watched_link);
        has_suspects |= needs_quick_check(connection);
        if (!is_new_second && !needs_quick_check(connection))
            continue;
        if (connection->state == CONNECTION_DRAINING) {
            is_stuck |= ++connection->stalled_seconds > DRAIN_SECONDS;
        } else if (connection->state == CONNECTION_BROKEN) {
            failover_advance(connection);
        } else if (connection->state == CONNECTION_ON_TCP) {
            if (connection->stream.acknowledged >= connection->finished_early_to)
                sending_dismiss_thread(connection);
            failover_unwatch_if_idle(connection);
        } else if (is_idle(connection)) {
            sending_release_acknowledged(connection);
            failover_unwatch_if_idle(connection);
        } else {
            check_progress(connection, is_new_second);
        }
    }
    if (is_stuck)
        shut_down();
    if (!list_is_empty(&failover.watched))
        engine_queue_at(task, has_suspects ? now + SUSPECT_INTERVAL : failover.next_second);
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
