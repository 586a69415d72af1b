// A netmod is what UCX and libfabric each supply: short messages in any order, long transfers without a copy,
// and put and get on registered memory. The files beside this one build the same transport on either:
//
//   packets --> reliable stream --+--> send.c, receive.c --+--> struct netmod: ucx/ or ofi/
//                                 |    rdma.c -------------+
//                                 +--> tcp/, once failover.c has found that the netmod passes no traffic
#pragma once

#include "device/kind.h"
#include "transport/fabric.h"
#include "transport/rdma.h"

enum { ADDRESS_BYTES_MAX = 3072, NOTE_BYTES = 256, TRANSFER_BYTES_MAX = 16 << 20 };

// An eager payload is copied, so that its send ends without the receiver. A longer one is not.
enum { COPIED_BYTES_MAX = 64 << 10 };

struct netmod_peer {
    struct peer *peer;
    void *handle;                               // the netmod's
    bool is_wiring_up, is_greeting, is_flowing; // for the netmod's own use
};

// An address in a peer's registered memory, and the key to it.
struct remote_address {
    uint64_t address;
    void *key;
};

// Memory that is given to the library.
struct netmod_memory {
    char *start;
    int64_t bytes;
    void *device_context; // NULL for the host's memory
    int device_ordinal;
    void *registration; // NULL where the library needs none
};

enum memory_use { USE_AS_SOURCE, USE_AS_DESTINATION, USE_FOR_GETS, USE_FOR_PUTS_AND_GETS };

// One send, receive, put or get.
struct network_operation {
    void *context[8]; // the netmod's, while `pending`
    struct netmod_peer *to;
    struct netmod_memory memory;
    struct remote_address remote; // of a put or get
    uint64_t tag;                 // of a tagged transfer
    int pending;                  // calls of netmod_done that are still to come
    bool posted, has_failed;
    uint8_t stripes_posted, failed_stripes; // the netmod's; 0 at first
};

// Posts an operation, or returns false if it must be tried again later. Errors go to netmod_fail.
typedef bool operation_starter(struct network_operation *operation);

struct netmod {
    const char *name;
    char devices[NOTE_BYTES / 2]; // such as "mlx5_0:1"
    enum transport_kind kind;
    bool has_adapter;   // false for a software transport, over TCP or the like
    bool gets_messages; // see rdma_suits_messages
    size_t inject_bytes, message_bytes;
    int64_t transfer_bytes;                // the most in one put, get or tagged transfer
    const struct memory_kind *device_kind; // the device memory that zero-copy can use, or NULL

    void (*connect)(struct netmod_peer *to, const void *address);
    void (*disconnect)(struct netmod_peer *to); // optional; it ends what is pending, or tries to
    // Optional. If it is set, the two ends exchange hellos before anything else, and it is called after that.
    void (*greeted)(struct netmod_peer *to);
    // Optional: closes an idle connection, as the peer does too; `connect` may follow. The end that
    // `spoke_last` must let its last message arrive.
    void (*retire)(struct netmod_peer *to, bool spoke_last);
    // A send with no completion. A message that has a body stays unchanged until it is acknowledged.
    bool (*inject)(struct netmod_peer *to, const void *message, size_t bytes);
    operation_starter *send;
    // Optional, as a pair. Without them, the receiver of a zero-copy transfer fetches it with `get`.
    operation_starter *send_tagged, *receive_tagged;
    // Optional as a pair, if there are tagged transfers. A put ends once the bytes are in the peer's memory.
    operation_starter *get, *put;
    void (*cancel)(struct network_operation *operation); // asks for an early end, which may not come

    // Sets `memory->registration` if the library needs one, even on failure. Fills in `key` for a remote use.
    status (*register_memory)(struct netmod_memory *memory, enum memory_use use, struct memory_key *key);
    void (*deregister)(void *registration);
    status (*open_key)(struct netmod_peer *to, const struct memory_key *key, struct remote_address *remote);
    void (*close_key)(const struct remote_address *remote);

    bool (*progress)(void);
    bool (*arm)(void);  // as a source's; NULL if the library cannot wake a sleeper
    int descriptor;     // becomes readable on activity after `arm`
    void (*stop)(void); // optional: ends the peers' accesses, before memory is deregistered for `close`
    void (*close)(void);
};

// What opening a network gives.
struct opened_network {
    const struct netmod *netmod; // the caller closes it if it goes unused, after a failure too
    char note[NOTE_BYTES];       // what it runs on
    size_t address_bytes;
    char address[ADDRESS_BYTES_MAX];
};

// ---- For fabric.c

// Uses the netmod until the process exits.
void netmod_start(const struct netmod *chosen);

// `address` is what the peer published, and stays valid. It is not read until the first send.
void netmod_attach(struct peer *peer, const void *address);
void netmod_detach(struct peer *peer);

// ---- For netmods

void netmod_receive(const void *message, size_t bytes);
void netmod_done(struct network_operation *operation);
void netmod_fail(struct netmod_peer *to, const char *cause);
void operation_fail(struct network_operation *operation, const char *cause); // and its connection too

// A default for one of a library's variables. One without a value is skipped.
struct variable_default {
    const char *name, *value;
};

// Calls `open` with those of the defaults in the environment that the user has not set.
status netmod_open_with_defaults(struct variable_default *defaults, size_t count,
                                 status (*open)(void *subject), void *subject);
