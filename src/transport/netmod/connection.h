// What the files that are common to the netmods share.
//
// A message carries the next bytes of the reliable stream, or announces a zero-copy transfer of them. Each
// also says how much of the other direction has arrived, so acknowledgements seldom need a message of their
// own.
//
//   MESSAGE_BYTES       | header | bytes of the stream ...                                     |
//   MESSAGE_ZERO_COPY   | header | zero-copy header | head of the frame | key, unless it is tagged |
//   any other           | header |
#pragma once

#include "transport/cache.h"
#include "transport/netmod/netmod.h"
#include "transport/stream/stream.h"

enum message_kind {
    MESSAGE_BYTES,
    MESSAGE_ZERO_COPY,
    MESSAGE_ACK,
    MESSAGE_ACK_REQUEST, // for all bytes before `position`; the request may overtake them
    // handshake.c
    MESSAGE_HELLO, // in both kinds of hello, `position` counts the connection's closings
    MESSAGE_HELLO_REPLY,
    MESSAGE_CLOSE,
    MESSAGE_CLOSED,
    MESSAGE_KEEP,
};

// Positions are cut to 32 bits, which is far more than is ever unacknowledged.
struct message_header {
    uint32_t job_id;
    uint32_t sender : 28, kind : 4;
    uint32_t position, received;
};
_Static_assert(sizeof(struct message_header) == RECORD_HEADROOM, "a message is sent from its record");

struct zero_copy_header {
    uint32_t head_bytes, bytes;
};

//   ACTIVE --> BROKEN --> DRAINING --> ON_TCP
enum connection_state {
    CONNECTION_ACTIVE,
    CONNECTION_BROKEN,   // nothing more is posted; TCP is asked whether the peer is alive
    CONNECTION_DRAINING, // the library has yet to let go of the program's memory
    CONNECTION_ON_TCP,
    CONNECTION_LOST,
};

// The state of the UCX or libfabric connection, while ours is CONNECTION_ACTIVE.
enum connection_phase { PHASE_CLOSED, PHASE_GREETING, PHASE_OPEN, PHASE_CLOSING };

// The zero-copy transfer that is arriving. Later messages are held until it ends.
struct zero_copy_receive {
    struct network_operation operation;
    bool is_bounced, holds_key;
    struct memory_key key; // opened once the connection is open
};

struct netmod_connection {
    struct netmod_peer to;
    struct reliable_stream stream;
    enum connection_state state;
    enum connection_phase phase;
    const void *address;
    struct list busy_link;
    bool busy, advancing;

    // handshake.c
    struct cache_entry cached;
    bool is_cached, was_greeted, owes_hello, owes_answer, may_close;
    uint32_t closings, proposed_at;
    int64_t next_hello, hello_interval;

    // send.c
    struct list fragments; // on their way out, in order
    int fragment_count;
    uint64_t reported;          // the last `received` that the peer was told of
    uint64_t asked_at;          // one more than `acknowledged` when an acknowledgement was last asked for
    uint64_t finished_early_to; // unless 0, the progress thread sees to it that this much leaves
    bool copies_payload;        // of the send descriptor that is being cut, since it could not be registered
    bool owes_ack, wants_ack;   // whether to send MESSAGE_ACK, or MESSAGE_ACK_REQUEST

    // receive.c
    struct zero_copy_receive *arriving;
    uint64_t ack_due; // if it is beyond `reported`, the peer awaits an acknowledgement of that much
    struct map held;  // messages that came out of order, by position

    // rdma.c
    struct list regions, transfers;

    // failover.c
    struct list watched_link;
    bool watched, fences;
    bool is_cut_off;        // TCP does not reach the peer either
    bool awaits_standstill; // see check_cut_off
    unsigned standstills_seen;
    uint64_t transfers_ended, progress_seen;
    int stalled_seconds, answers;
    char *cause; // NULL unless this end found the fault
};

// The netmod that the job uses. NULL if there is none, or it has been shut down.
INTERNAL const struct netmod *netmod;
INTERNAL struct transport netmod_transport;
INTERNAL enum transport_kind netmod_kind; // it outlasts `netmod`

// The short messages that have come in a row from one peer, while this process has sent none to any.
struct burst {
    const struct netmod_connection *from;
    unsigned messages;
};
INTERNAL struct burst netmod_burst;

// ---- handshake.c

INTERNAL struct connection_cache netmod_cache;

COLD void handshake_open(struct netmod_connection *connection);
COLD void handshake_take(struct netmod_connection *connection, const struct message_header *header);
COLD void handshake_advance(struct netmod_connection *connection); // while handshake_is_due
void handshake_stop(struct netmod_connection *connection);

static inline bool handshake_is_due(const struct netmod_connection *connection)
{
    return connection->state == CONNECTION_ACTIVE &&
           (connection->phase == PHASE_GREETING || connection->owes_hello || connection->may_close ||
            (connection->owes_answer && connection->phase != PHASE_CLOSING));
}

// ---- netmod.c

struct netmod_connection *netmod_connection_of(const struct peer *peer); // NULL if there is none
void netmod_each_connection(void (*visit)(struct netmod_connection *connection));

// Makes the next poll advance the connection.
void connection_mark_busy(struct netmod_connection *connection);

// Whether operations may be posted now. A closed connection starts to open, and is advanced once it has.
static inline bool connection_is_usable(struct netmod_connection *connection)
{
    if (unlikely(connection->phase == PHASE_CLOSED) && connection->state == CONNECTION_ACTIVE)
        handshake_open(connection);
    return connection->phase == PHASE_OPEN && connection->state == CONNECTION_ACTIVE;
}

// Breaks the connection unless `result` is OK.
bool connection_went_well(struct netmod_connection *connection, status result);

// Cancels its operations and closes its endpoint.
void connection_disconnect(struct netmod_connection *connection);

// Ends its registrations and keys. Operations that are still pending are left to the library for good.
void connection_release_memory(struct netmod_connection *connection);

// Closes the library, after which it touches no memory. No connection may be active.
void netmod_close(void);

// Posts the operation, unless that has been done. False if it must be tried again later.
bool operation_post(struct network_operation *operation, operation_starter *start);

static inline bool operation_is_done(const struct network_operation *operation)
{
    return operation->posted && operation->pending == 0;
}

// EFA may report a failure once for each packet, so a failed operation is never freed.
static inline bool operation_may_be_freed(const struct network_operation *operation)
{
    return operation->pending == 0 && !operation->has_failed;
}

// Describes those bytes of the buffer. False if the netmod cannot use them where they lie.
bool memory_in_place(struct netmod_memory *memory, const struct buffer *buffer, int64_t offset,
                     int64_t bytes);

// The caller must call memory_release afterwards, even if this fails.
status memory_register(struct netmod_memory *memory, enum memory_use use, struct memory_key *key);
void memory_release(struct netmod_memory *memory);

// A visitor of the operations that may touch the program's memory.
typedef void operation_visitor(struct network_operation *operation, void *subject);
void connection_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject);

// ---- send.c

bool netmod_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes);

// Sends a message that is only a header. False if the library has no room.
bool sending_inject_header(struct netmod_connection *connection, enum message_kind kind, uint32_t position);

// True if anything finished.
bool sending_advance(struct netmod_connection *connection);
void sending_acknowledge(struct netmod_connection *connection); // if `owes_ack` or `wants_ack`
void sending_release_acknowledged(struct netmod_connection *connection);
void sending_dismiss_thread(struct netmod_connection *connection); // resets `finished_early_to`
void sending_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject);

// ---- receive.c

// Finishes a zero-copy transfer, or takes in a held message. False if it can do neither.
bool receiving_advance(struct netmod_connection *connection);
void receiving_stop(struct netmod_connection *connection);
bool netmod_has_received(void); // from any peer since the last failover

void netmod_doubt(void); // resets netmod_has_received

// ---- rdma.c

bool rdma_advance(struct netmod_connection *connection);
void rdma_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject);
bool rdma_awaits_netmod(const struct netmod_connection *connection);
bool rdma_has_posted_put(const struct netmod_connection *connection);
void rdma_close_keys(struct netmod_connection *connection);
void rdma_go_on_by_packets(struct netmod_connection *connection);
void rdma_fail(struct netmod_connection *connection, status failure);
void rdma_deregister_exports(void);

// ---- failover.c

void failover_attach(struct netmod_connection *connection);

// Checks the connection for a stall every second, for as long as it awaits anything from the peer.
COLD void failover_start_watching(struct netmod_connection *connection);
void failover_unwatch_if_idle(struct netmod_connection *connection);

static inline void failover_watch(struct netmod_connection *connection)
{
    if (unlikely(!connection->watched))
        failover_start_watching(connection);
}

// The netmod has passed something from the peer.
void failover_clear_suspicion(const struct netmod_connection *connection);

// As tcp_await_delivery, for the netmod's streams: closing the library drops what is in flight.
void failover_await_delivery(void);

// For a connection that is not active.
COLD void failover_advance(struct netmod_connection *connection);
