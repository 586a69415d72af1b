// What UCX and libfabric each supply: short messages in any order, long runs of bytes without copying, and
// put and get on registered memory. relay.c makes packets of the first two, and one_sided.c uses the last.
#pragma once

#include "device/kind.h"
#include "transport/fabric.h"
#include "transport/rdma.h"

enum { ADDRESS_BYTES_MAX = 3072, NOTE_BYTES = 256, BULK_BYTES_MAX = 16 << 20 };

// The netmod's way to one peer.
struct netmod_peer {
    struct peer *peer;
    union {
        void *pointer;
        uint64_t number;
    };
};

// An address in a peer's registered memory, and the library's handle for the key to it.
struct remote_address {
    uint64_t address;
    union {
        void *pointer;
        uint64_t number;
    };
};

// What a netmod is asked to move: a message, a run of bytes, or a message that lends one.
struct network_operation {
    void *context[8]; // the netmod's, while an operation is under way
    struct netmod_peer *endpoint;
    int pending; // operations
    uint32_t sequence;

    char *message;
    size_t message_bytes;
    void *message_region;

    char *bulk; // NULL with no run of bytes
    int64_t bulk_bytes;
    bool bulk_is_on_device;
    void *bulk_region;
    struct remote_address place; // of the run's other end
};

// The functions that return bool return false when they are to be tried again later, and report errors with
// netmod_fail. Each operation that they count in `pending` ends in netmod_done. They may register a
// operation's memory, and leave the regions in it for the caller to withdraw.
struct netmod {
    const char *name;
    enum transport_kind kind;
    size_t inject_bytes, message_bytes;
    int64_t copied_bytes; // a longer payload is lent
    int64_t bulk_bytes;   // the most in one operation
    // Of the device memory that `post` and `receive_bulk` take as bulk, or NULL.
    const struct memory_kind *device_kind;

    void (*connect)(struct netmod_peer *endpoint, const void *address);
    void (*disconnect)(struct netmod_peer *endpoint); // optional; the peer has failed
    bool (*inject)(struct netmod_peer *endpoint, const void *message, size_t bytes); // done when it returns
    bool (*post)(struct network_operation *operation);
    // Optional: `post` also sends the bulk, for this to receive by its sequence. Without it a lender exposes
    // the bulk, and the receiver gets it and sends a receipt.
    bool (*receive_bulk)(struct network_operation *operation);
    void (*cancel)(struct network_operation *operation); // asks for an early end, which may not come

    // After a failure too, a region that is not NULL must be withdrawn.
    status (*expose)(void *start, int64_t bytes, bool writable, void **region, struct memory_key *key);
    void (*withdraw)(void *region);
    status (*open_key)(struct netmod_peer *endpoint, const struct memory_key *key,
                       struct remote_address *place);
    void (*close_key)(const struct remote_address *place);
    bool (*get)(struct network_operation *operation);
    bool (*put)(struct network_operation *operation); // it ends once the bytes are in the peer's memory

    bool (*progress)(void);
    bool (*arm)(void); // as a source's; NULL if the library cannot wake a sleeper
    int descriptor;    // that `arm` makes readable
    void (*close)(void);
};

// The one that the job uses, or NULL.
INTERNAL const struct netmod *netmod;

static inline void netmod_withdraw(void **region)
{
    if (*region)
        netmod->withdraw(*region);
    *region = NULL;
}

// What opening a library gives.
struct opened_network {
    const struct netmod *netmod; // to be closed if it is not used, after a failure too
    char note[NOTE_BYTES];       // what it runs on
    size_t address_bytes;
    char address[ADDRESS_BYTES_MAX];
};

// ---- For netmods to call

void netmod_receive(const void *message, size_t bytes);
void netmod_done(struct network_operation *operation);
void netmod_fail(struct netmod_peer *endpoint, const char *cause);
