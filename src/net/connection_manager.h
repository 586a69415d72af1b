// Makes and accepts authenticated TCP connections.
//
// A client tries all of the server's addresses, and keeps trying through an outage. If two processes connect
// to each other at once, both get the same connection. A pair may connect again at any time. Unauthenticated
// clients never reach the owner, and use a bounded number of descriptors. Any event loop can drive the
// manager, by polling it when its descriptor is readable.
#pragma once

#include "net/address.h"
#include "net/handshake.h"

struct connection_manager;

// With `has_rails`, a pair may have a connection on each rail. These bits of `peer` and `client` number it.
enum { RAIL_SHIFT = 30 };
static const uint64_t RAIL_BITS = (uint64_t)(RAILS_MAX - 1) << RAIL_SHIFT;

struct connection_manager_options {
    uint64_t identity;                 // any number that is unique among the processes that share a key
    struct name_list include, exclude; // see interfaces_find
    bool client_only;                  // do not listen
    bool has_rails;
    int numa_node;              // with `has_rails`: the one that this process is bound to, or -1
    int first_port, port_count; // first_port 0: any port; port_count 0: all from the first
    int clients;                // how many may connect at once; 0: a few

    // These run only within connection_manager_poll, and may call connection_manager_connect.
    void *owner;
    // The key that a client must know, or NULL to make it try again later.
    const uint8_t *(*key_for)(void *owner, uint64_t client, uint32_t key_id);
    // For both directions. The owner takes over the socket, which has the options of net/socket.h.
    void (*connected)(void *owner, uint64_t peer, int socket);
    // Optional: there has been no answer for SILENCE_WARNING_SECONDS. `why` has each address and its error.
    void (*connect_delayed)(void *owner, uint64_t peer, const char *why);
    // The message is like `why`. The code is MPI_ERR_PROC_ABORTED if the host answered and then fell silent.
    void (*connect_failed)(void *owner, uint64_t peer, status failure);
};

status connection_manager_open(const struct connection_manager_options *options,
                               struct connection_manager **opened);
void connection_manager_close(struct connection_manager *manager);

const struct tcp_address *connection_manager_address(const struct connection_manager *manager);
int connection_manager_descriptor(const struct connection_manager *manager);

// Never blocks. It fails only if no descriptor is left for accepting a client.
status connection_manager_poll(struct connection_manager *manager);

// True while a handshake is under way, so that polling often pays.
bool connection_manager_is_busy(const struct connection_manager *manager);

// True once any host has refused one of this manager's connections.
bool connection_manager_was_refused(const struct connection_manager *manager);

struct connect_limits {
    int64_t seconds;         // for the peer's kernel to answer; the peer may be computing, and take any time
    int64_t refusal_seconds; // for which a refused connection is tried again
};

// Ends in `connected` or `connect_failed`; at most one for each peer at a time.
void connection_manager_connect(struct connection_manager *manager, uint64_t peer,
                                const struct tcp_address *target, uint32_t key_id,
                                const uint8_t key[KEY_BYTES], struct connect_limits limits);

// See tcp_address_find_rails. A rail's connection tries that rail first, and then the other addresses.
int connection_manager_count_rails(struct connection_manager *manager, uint64_t peer,
                                   const struct tcp_address *target);

// Ends a pending connection_manager_connect to that peer, if there is one, without a callback.
void connection_manager_cancel(struct connection_manager *manager, uint64_t peer);
