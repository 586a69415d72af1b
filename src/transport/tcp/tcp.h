// A reliable stream over a TCP connection for each pair of processes. The connection is made on first use,
// and made again when it breaks.
#pragma once

#include "transport/cache.h"
#include "transport/stream/stream.h"

void tcp_attach(struct peer *peer);
void tcp_detach(struct peer *peer);

// ---- Exiting

// See fabric_linger_at_exit.
INTERNAL bool tcp_lingers;

// Waits until each peer has acknowledged all of its stream, or has gone. That covers a netmod's streams too.
void tcp_await_delivery(void);
bool tcp_is_exiting(void); // that wait has begun

// True if, before that wait, connections were refused and none was made. A refusal then suggests a firewall,
// and not that the peer has exited.
bool tcp_was_blocked(void);

// Ends all connections, and takes no more.
void tcp_stop(void);

// ---- Rails
//
// Two hosts that are joined by several equal adapters have a stream, or rail, for each. Rail 0 is the peer
// itself. Each further rail is a `struct peer` that only the transports know: its packets are not ordered
// with other rails', and deadlock detection does not count them. All rails fail together.

// 1 unless TCP carries the peer's stream.
int tcp_rail_count(const struct peer *peer);
struct peer *tcp_rail(struct peer *peer, int rail);

// ---- Standing by for a netmod

// These obey the rules of a source's `poll`.
struct tcp_standby {
    // The peer has connected or answered a ping, so it is alive and inside MPI.
    void (*answered)(struct peer *peer);
    // The peer has moved the stream to TCP. With `fences`, a put of its own may still arrive by the netmod.
    void (*peer_moved)(struct peer *peer, bool fences);
    // `was_connected`: TCP did reach this peer before.
    void (*unreachable)(struct peer *peer, const char *why, bool was_connected);
};

// TCP is not polled while it only stands by, so the netmod's poll trims this cache too.
INTERNAL struct connection_cache socket_cache;

// Registers the peer for failover to TCP, without connecting.
void tcp_stand_by(struct peer *peer, struct reliable_stream *stream, const struct tcp_standby *standby);

// Ends in `answered` or `unreachable`, which takes up to `seconds`. It does nothing while a ping is under
// way.
void tcp_ping(struct peer *peer, int64_t seconds);

// TCP carries the stream from now on. The netmod must deliver no more of it.
void tcp_take_over(struct peer *peer, bool fences);

// Whether this process has made a connection with any other.
bool tcp_has_worked(void);

// ---- For the directory, which makes the connections

// A process, with the number of a rail in RAIL_BITS.
typedef uint64_t connection_id;

// Whether to accept a connection from that process. With `is_first`, only if there has never been one.
bool tcp_accepts(process_id process, bool is_first);
void tcp_connected(connection_id id, int socket);
void tcp_connect_delayed(connection_id id, const char *why);
void tcp_connect_failed(connection_id id, status failure);
