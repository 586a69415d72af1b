// Makes and takes TCP connections whose ends have proved who they are.
//
// A call races the other's addresses, and tries again through an outage. If two parties call each other at
// once, both get the same one connection. Strangers get no further than this module, and cost it a bounded
// number of descriptors. It fits any event loop: call switchboard_poll when its descriptor is readable.
#pragma once

#include "net/contact.h"
#include "net/handshake.h"

struct switchboard;

struct switchboard_options {
    uint64_t identity;                 // any number that names this party among those that share a key
    struct name_list include, exclude; // see interfaces_find
    bool only_calls;                   // do not listen
    int first_port, port_count;        // a first of 0: any port; a count of 0: all from the first
    int silence_seconds;               // how long a call or an idle connection may go without any answer
    bool patient; // the called process may compute for any time once its kernel has answered
    int callers;  // how many may call at once; 0: a few

    // These run only within switchboard_poll, and may call switchboard_call.
    void *owner;
    // The key that a caller must know, or NULL to make it try again later. `door` is the caller's choice.
    const uint8_t *(*key_for)(void *owner, uint64_t caller, uint32_t door);
    // Whoever called. The socket is the owner's now: nonblocking, close-on-exec, with TCP_NODELAY, and with
    // keepalives that fail it with ETIMEDOUT after the silence.
    void (*connected)(void *owner, uint64_t other, int socket);
    // The message lists each address and what went wrong there; it names neither party. The code is
    // MPI_ERR_PROC_ABORTED if a route worked at first and then fell silent.
    void (*call_failed)(void *owner, uint64_t other, status failure);
};

status switchboard_open(const struct switchboard_options *options, struct switchboard **opened);
void switchboard_close(struct switchboard *board);

const struct contact *switchboard_contact(const struct switchboard *board);
int switchboard_descriptor(const struct switchboard *board);

// Never blocks. It fails only if callers can no longer be taken, for want of descriptors.
status switchboard_poll(struct switchboard *board);

// True while a handshake is under way, so that polling often pays.
bool switchboard_is_busy(const struct switchboard *board);

// Ends in `connected` or `call_failed`. At most one call to each party at a time.
void switchboard_call(struct switchboard *board, uint64_t other, const struct contact *contact, uint32_t door,
                      const uint8_t key[KEY_BYTES]);
