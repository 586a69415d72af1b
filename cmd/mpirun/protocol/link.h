// A connection that carries packets between two of the launcher's processes.
//
// Between hosts it outlives a reset or a dead rail: the child connects again, and each end begins the new
// socket with how many bytes it has received. As in transport/tcp, the sender keeps what its kernel has had
// no acknowledgement for, and an old socket is read to its end.
#pragma once

#include "mpirun/loop.h"
#include "mpirun/protocol/cipher.h"
#include "mpirun/protocol/packet.h"
#include "net/silence.h"

// Admits a process to the tree. It is used for nothing else, because Slurm and PMI carry it in clear.
extern uint8_t launch_token[TOKEN_BYTES];

struct link {
    // Any of these may close the link. The last three are optional.
    void (*received)(struct link *link, const struct tree_packet *packet);
    void (*broken)(struct link *link, const char *how); // it is closed by then
    void (*congestion_changed)(struct link *link);
    void (*silence_changed)(struct link *link, bool silent); // see SILENCE_WARNING and SILENCE_OVER

    // For the end that connects. It leads to link_attach_remote or link_reconnect_failed.
    void (*reconnect)(struct link *link);

    bool congested; // much is waiting to be sent
    bool closed;
    int socket;                           // -1 until it is attached, and between two sockets
    struct evbuffer *incoming, *outgoing; // packets
    struct evbuffer *wire;                // what the socket has yet to take
    struct cipher *cipher;                // NULL within a host
    struct silence silence;

    struct evbuffer *unacknowledged; // what sockets have taken, up to `sent`
    uint64_t sent, arrived, resume_at;
    size_t resume_bytes; // of `resume_at`, that have arrived
    bool may_write, is_reconnecting;
    int send_error, seconds_without_socket;

    struct trigger readable, writable, silence_timer;
};

// Packets can be sent from now on, and wait until there is a socket.
void link_init(struct link *link);
void link_attach(struct link *link, int socket);

// For a TCP socket, the first or a later one. The link is encrypted, and breaks if the other host stays
// silent.
void link_attach_remote(struct link *link, int socket);
void link_reconnect_failed(struct link *link);

// Never blocks or fails: a broken link shows on the receiving side.
void link_send(struct link *link, const struct tree_packet *packet);

// Handles all that has arrived, without waiting for the event loop.
void link_drain(struct link *link);

void link_close(struct link *link);

// Closes a new socket in such a way that its other end does not connect again.
void link_refuse(int socket);

// Closes it, and makes it as link_init did, for another peer.
void link_start_over(struct link *link);
