// A connection that carries packets between two of the launcher's processes.
#pragma once

#include "mpirun/loop.h"
#include "mpirun/tree/packet.h"

struct link {
    // Any of the three may close the link.
    void (*received)(struct link *link, const struct packet *packet);
    void (*broken)(struct link *link, const char *how); // it is closed by then
    void (*congestion_changed)(struct link *link);      // optional

    bool congested; // much is waiting to be sent
    bool closed;
    int socket; // -1 until it is attached
    struct evbuffer *incoming, *outgoing;
    struct trigger readable, writable, silence_check;
};

// Packets can be sent from now on, and wait until there is a socket.
void link_init(struct link *link);
void link_attach(struct link *link, int socket);

// For a switchboard's socket. The link breaks if the other host is silent for longer than the setting allows.
void link_watch_silence(struct link *link);

// Never blocks or fails: a broken link shows on the receiving side.
void link_send(struct link *link, const struct packet *packet);

// Handles all that has arrived, without waiting for the event loop.
void link_drain(struct link *link);

void link_close(struct link *link);
