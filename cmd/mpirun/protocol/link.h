// A connection that carries packets between two of the launcher's processes.
//
// Between hosts, a link outlives a reset or a dead rail. The child connects again, and each end resumes its
// byte stream where the other stopped receiving:
//
//   child                                          parent
//     | ------------- new connection ------------->  |    each reads its old socket to the end
//     | <------------ `arrived` ------------------>  |    the other's count becomes `resume_at`
//     | <------------ bytes from `resume_at` on -->  |    resent from `unacknowledged`, then new ones
//
// As in transport/tcp, a sender keeps each byte until its kernel has had TCP's acknowledgement for it.
#pragma once

#include "mpirun/loop.h"
#include "mpirun/protocol/cipher.h"
#include "mpirun/protocol/packet.h"
#include "net/silence.h"

// The secret that admits a process to the tree. It is used for nothing else, because Slurm and PMI carry it
// in clear.
extern uint8_t launch_token[TOKEN_BYTES];

struct link {
    // Any of these callbacks may close the link. The last three are optional.
    void (*received)(struct link *link, const struct tree_packet *packet);
    void (*broken)(struct link *link, const char *how); // it is closed by then
    void (*congestion_changed)(struct link *link);
    void (*silence_changed)(struct link *link, bool silent); // see SILENCE_WARNING and SILENCE_OVER

    // Only the end that connects has this. It must lead to link_attach_remote or link_reconnect_failed.
    void (*reconnect)(struct link *link);

    bool congested; // much is waiting to be sent
    bool closed;
    int socket;                           // -1 until it is attached, and between two sockets
    struct evbuffer *incoming, *outgoing; // packets
    struct evbuffer *wire;                // what the socket has yet to take
    struct cipher *cipher;                // NULL within a host
    struct silence silence;

    struct evbuffer *unacknowledged; // written up to `sent`, and kept for resending
    uint64_t sent, arrived, resume_at;
    size_t resume_bytes; // how much of `resume_at` has been read
    bool may_write, is_reconnecting;
    int send_error, seconds_without_socket;

    struct trigger readable, writable, silence_timer;
};

// Packets can be sent from now on, and wait until there is a socket.
void link_init(struct link *link);
void link_attach(struct link *link, int socket);

// Attaches a TCP socket, the first or a later one. The link is encrypted, and breaks if the other host stays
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

// Closes the link and resets it as link_init did, for use with another peer.
void link_start_over(struct link *link);
