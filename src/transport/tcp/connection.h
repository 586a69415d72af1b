// What the files of the TCP transport share.
//
// Each direction of a socket carries:
//
//   | pings and pongs, while a netmod has the stream | resume | the stream ...
//
// The reliable stream relies on the kernels' own TCP acknowledgements. What the peer's kernel has
// acknowledged stays readable there even after a reset, and the peer reads an old socket to its end before it
// says where to resume. So no message is added, and a sender retains no more than its socket's buffer holds.
#pragma once

#include "net/silence.h"
#include "transport/fabric.h"
#include "transport/tcp/tcp.h"

enum {
    STAGING_BYTES = 64 * 1024, // of noncontiguous data, packed or unpacked at a time
    TURN_BYTES = 4 << 20,      // of one payload, before other peers get their turn
};

struct tcp_preamble {
    enum { PREAMBLE_PING, PREAMBLE_PONG, PREAMBLE_RESUME } kind;
    uint32_t fences;                 // see struct tcp_standby
    uint64_t received, acknowledged; // of the sender's stream
};

struct tcp_connection {
    struct watch watch; // its descriptor is -1 while there is no socket
    connection_id id;
    struct peer *peer;
    struct reliable_stream *stream;
    bool connecting, writing, full;
    int rail_count; // 0 until it is asked for

    // Of the present socket
    bool writes_stream, reads_stream, awaits_pong;
    uint8_t preamble_bytes;
    struct tcp_preamble preamble; // the last that came
    int send_error;

    bool was_connected;
    struct task client_overdue; // while only the other end can connect again
    int loss;                   // the errno with which the last socket ended, or 0 for the end of its data

    const struct tcp_standby *standby; // until both ends have left the netmod
    bool stands_by, fences;

    struct list bursting_link; // while `bursting`
    bool bursting;
    int sends_in_round;
    uint64_t round;

    bool splice_was_refused; // for the outbox's first send descriptor

    // Deferred send descriptors (see retention.c), whose `sent` is their payload's position in the stream.
    // The last `deferred_tail` bytes of the first one's payload are already retained.
    struct list deferred, deferring_link;
    int64_t deferred_tail;

    struct list unconfirmed_link; // while `unconfirmed`: the kernel may hold data that the peer's has not got
    bool unconfirmed;
    struct silence silence;

    struct cache_entry cached; // while there is a socket
    uint64_t bytes_at_open;    // in both directions
};

// ---- tcp.c

struct tcp_connection *tcp_connection_of(connection_id id); // NULL if there is none
void connection_open_socket(struct tcp_connection *connection, int socket);
void connection_close_socket(struct tcp_connection *connection);

// Makes TCP the peer's transport.
void connection_carry_stream(struct tcp_connection *connection);

// A full connection is watched for room as well.
void connection_set_full(struct tcp_connection *connection, bool full);

// True if anything happened.
bool connection_receive(struct tcp_connection *connection);

// ---- cache.c

void socket_cache_add(struct tcp_connection *connection);

// ---- send.c

bool tcp_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                  const void *data, size_t bytes);
void connection_write(struct tcp_connection *connection);
void connection_send_preamble(struct tcp_connection *connection, struct tcp_preamble preamble);

// Ends the batching that send.c starts in a burst. Every poll calls this.
void connections_end_bursts(void);

// ---- retention.c

// Asks the kernel what has been acknowledged, and releases that. Returns how many bytes have not been.
int connection_release(struct tcp_connection *connection);

// As stream_retain, but it releases what it can before the stream grows.
void connection_retain(struct tcp_connection *connection, uint64_t position, const char *data, int64_t bytes,
                       bool by_pointer);

// The outbox's first send descriptor has been written whole.
void connection_finish_desc(struct tcp_connection *connection);

// Finishes deferred send descriptors for as long as that takes no more than `budget` bytes of copying.
void connection_finish_deferred(struct tcp_connection *connection, int64_t budget);

// While any connection has deferred send descriptors, every poll calls connections_advance_deferred.
bool connections_are_deferring(void);
void connections_advance_deferred(bool poll_was_busy);

// ---- recovery.c

// Starts to connect. Like connection_seek_other_path, it does nothing while an attempt is under way.
void connection_start(struct tcp_connection *connection, int64_t seconds);

// Makes a second socket, which replaces the present one if it gets through.
COLD void connection_seek_other_path(struct tcp_connection *connection);

// True if the socket may be closed until there is more to send.
bool connection_may_rest(struct tcp_connection *connection);

// Shuts the socket down, delivers what it still holds, and closes it.
COLD void connection_shut(struct tcp_connection *connection);

// For a socket that has been read to its end: closes it, and connects again unless it was idle.
COLD void connection_break(struct tcp_connection *connection, int error);

COLD void connection_lose(struct tcp_connection *connection, const char *cause);
void connection_take_preamble(struct tcp_connection *connection);

// ---- silence.c

COLD void connection_start_confirming(struct tcp_connection *connection);
COLD void connection_warn_of_silence(const struct tcp_connection *connection, const char *detail);
