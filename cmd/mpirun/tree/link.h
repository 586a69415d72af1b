// A connection that carries packets between two of the launcher's processes.
#pragma once

#include "mpirun/loop.h"
#include "mpirun/tree/cipher.h"
#include "mpirun/tree/packet.h"
#include "net/silence.h"

// Admits a process to the tree. It is used for nothing else, because Slurm and PMI carry it in clear.
extern uint8_t launch_token[TOKEN_BYTES];

struct link {
    // Any of these may close the link. The last two are optional.
    void (*received)(struct link *link, const struct packet *packet);
    void (*broken)(struct link *link, const char *how); // it is closed by then
    void (*congestion_changed)(struct link *link);
    void (*silence_changed)(struct link *link, bool silent); // see SILENCE_WARNING and SILENCE_OVER

    bool congested; // much is waiting to be sent
    bool closed;
    int socket;                           // -1 until it is attached
    struct evbuffer *incoming, *outgoing; // packets
    struct evbuffer *wire;                // what the socket has yet to take
    struct cipher *cipher;                // NULL within a host
    struct silence silence;
    struct trigger readable, writable, silence_timer;
};

// Packets can be sent from now on, and wait until there is a socket.
void link_init(struct link *link);
void link_attach(struct link *link, int socket);

// For a TCP socket. The link is encrypted, and breaks if the other host stays silent.
void link_attach_remote(struct link *link, int socket);

// Never blocks or fails: a broken link shows on the receiving side.
void link_send(struct link *link, const struct packet *packet);

// Handles all that has arrived, without waiting for the event loop.
void link_drain(struct link *link);

void link_close(struct link *link);
