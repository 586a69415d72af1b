// A reliable stream over one TCP connection for each pair of processes. The connection is made on first use,
// and made again when it breaks.
#pragma once

#include "transport/stream/stream.h"

void tcp_attach(struct peer *peer);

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

// Makes no connection.
void tcp_stand_by(struct peer *peer, struct reliable_stream *stream, const struct tcp_standby *standby);

// Ends in `answered` or `unreachable`, which takes up to `seconds`. It does nothing while a ping is under
// way.
void tcp_ping(struct peer *peer, int64_t seconds);

// TCP carries the stream from now on. The netmod must deliver no more of it.
void tcp_take_over(struct peer *peer, bool fences);

// Whether this process has made a connection with any other.
bool tcp_has_worked(void);

// ---- For the directory, which makes the connections

// `is_first`: only if there has never been one with that process.
bool tcp_accepts(process_id process, bool is_first);
void tcp_connected(process_id process, int socket);
void tcp_connect_delayed(process_id process, const char *why);
void tcp_connect_failed(process_id process, status failure);
