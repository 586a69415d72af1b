// Opens the library's connection to a peer on first use, and closes it when the cache has too many.
//
//   CLOSED --> GREETING --> OPEN <--> CLOSING --> CLOSED
//
// Closing drops whatever is in flight, so both ends first agree that nothing is. Only the lower rank
// proposes, which keeps two proposals from crossing, and it posts nothing until it has the answer.
//
//   lower rank              higher rank
//                <--------  CLOSE             optional: it asks for a proposal
//   CLOSE        -------->                    with what has been sent and received
//                <--------  CLOSED or KEEP
//
// The higher rank cannot tell when the lower has closed, and until then a message may take the old
// connection and be lost. So from then on each end repeats HELLO until it hears from the other. The stream
// outlives all this, and a handshake that stalls ends in a failover like any other stall.
#include "base/clock.h"
#include "base/settings.h"
#include "transport/netmod/connection.h"

static const int64_t FIRST_HELLO_INTERVAL = 4 * MILLISECOND;

static uint64_t activity(const struct cache_entry *entry)
{
    const struct netmod_connection *connection = container_of(entry, struct netmod_connection, cached);
    return connection->stream.sent + connection->stream.received + connection->transfers_ended;
}

static void close_if_idle(struct cache_entry *entry);

struct connection_cache netmod_cache = {
    .entries = EMPTY_LIST(netmod_cache.entries), .activity = activity, .close_if_idle = close_if_idle};

static void set_cached(struct netmod_connection *connection, bool is_cached)
{
    if (is_cached == connection->is_cached || !netmod->retire)
        return;
    connection->is_cached = is_cached;
    netmod_cache.limit = (int)settings.connections;
    (is_cached ? cache_add : cache_remove)(&netmod_cache, &connection->cached);
}

static bool send_control(struct netmod_connection *connection, enum message_kind kind)
{
    bool greets = kind == MESSAGE_HELLO || kind == MESSAGE_HELLO_REPLY;
    return sending_inject_header(connection, kind,
                                 greets ? connection->closings : (uint32_t)connection->stream.sent);
}

// ---- Opening

static void become_open(struct netmod_connection *connection)
{
    connection->phase = PHASE_OPEN;
    set_cached(connection, true);
}

void handshake_open(struct netmod_connection *connection)
{
    connection->phase = PHASE_GREETING;
    netmod->connect(&connection->to, connection->address);
    if (connection->state != CONNECTION_ACTIVE)
        return;
    if (connection->closings == 0 && !netmod->greeted) {
        become_open(connection);
        return;
    }
    connection->next_hello = 0;
    connection->hello_interval = FIRST_HELLO_INTERVAL;
    connection_mark_busy(connection);
}

// The hello and its reply go first, since the peer can receive nothing else until it has one of them.
static void greet(struct netmod_connection *connection)
{
    if (connection->owes_hello && send_control(connection, MESSAGE_HELLO_REPLY))
        connection->owes_hello = false;
    if (connection->phase != PHASE_GREETING || connection->owes_hello)
        return;
    if (connection->was_greeted) {
        if (netmod->greeted)
            netmod->greeted(&connection->to);
        become_open(connection);
    } else if (clock_now() >= connection->next_hello && send_control(connection, MESSAGE_HELLO)) {
        connection->next_hello = clock_now() + connection->hello_interval;
        connection->hello_interval = smaller(2 * connection->hello_interval, SECOND);
    }
}

// ---- Closing

static bool proposes(const struct netmod_connection *connection)
{
    return job.rank < process_rank(connection->to.peer->process);
}

static bool is_idle(const struct netmod_connection *connection)
{
    return connection->state == CONNECTION_ACTIVE && connection->phase == PHASE_OPEN &&
           !connection->to.is_wiring_up && !connection->arriving && connection->held.count == 0 &&
           connection->fragment_count == 0 && list_is_empty(&connection->to.peer->outbox) &&
           list_is_empty(&connection->transfers);
}

static bool propose(struct netmod_connection *connection)
{
    if (!send_control(connection, MESSAGE_CLOSE))
        return false;
    if (proposes(connection))
        connection->phase = PHASE_CLOSING;
    set_cached(connection, false);
    return true;
}

static void close_if_idle(struct cache_entry *entry)
{
    struct netmod_connection *connection = container_of(entry, struct netmod_connection, cached);
    if (is_idle(connection))
        propose(connection);
}

static void close_connection(struct netmod_connection *connection)
{
    set_cached(connection, false);
    rdma_close_keys(connection);
    netmod->retire(&connection->to, !proposes(connection));
    connection->phase = PHASE_CLOSED;
    connection->closings++;
    connection->was_greeted = connection->owes_hello = connection->owes_answer = connection->may_close =
        false;
    connection->owes_ack = connection->wants_ack = false;
    connection->reported = connection->stream.received;
}

// False if the library has no room for the answer.
static bool answer(struct netmod_connection *connection)
{
    const struct reliable_stream *stream = &connection->stream;
    bool is_settled =
        (uint32_t)stream->received == connection->proposed_at && stream->acknowledged == stream->sent;
    if (!netmod->retire || !is_idle(connection) || !(proposes(connection) || is_settled)) {
        set_cached(connection, true);
        return send_control(connection, MESSAGE_KEEP);
    }
    if (proposes(connection))
        return propose(connection);
    if (!send_control(connection, MESSAGE_CLOSED))
        return false;
    close_connection(connection);
    return true;
}

// ---- Messages

void handshake_take(struct netmod_connection *connection, const struct message_header *header)
{
    if (connection->state != CONNECTION_ACTIVE)
        return;
    if (header->kind == MESSAGE_CLOSE && (connection->phase != PHASE_CLOSED || connection->closings == 0)) {
        connection->owes_answer = true;
        connection->proposed_at = header->position;
    } else if (header->kind == MESSAGE_CLOSED) {
        connection->may_close = true;
    } else if (header->kind == MESSAGE_KEEP && connection->phase >= PHASE_OPEN) {
        become_open(connection);
    } else if (header->kind <= MESSAGE_HELLO_REPLY && header->position == connection->closings) {
        connection->was_greeted = true;
        connection->owes_hello |= header->kind == MESSAGE_HELLO;
    }
}

void handshake_advance(struct netmod_connection *connection)
{
    if (connection->may_close)
        close_connection(connection);
    else if (connection->phase == PHASE_CLOSED)
        handshake_open(connection);
    if (connection->state == CONNECTION_ACTIVE)
        greet(connection);
    if (connection->owes_answer && connection->phase == PHASE_OPEN && answer(connection))
        connection->owes_answer = false;
}

void handshake_stop(struct netmod_connection *connection)
{
    set_cached(connection, false);
}
