// What UCX and libfabric each supply: short messages in any order, long runs of bytes without copying, and
// put and get on registered memory. relay.c makes packets of the first two, and one_sided.c uses the last.
#pragma once

#include "device/kind.h"
#include "transport/fabric.h"
#include "transport/one_sided.h"

enum { ADDRESS_BYTES_MAX = 3072, NOTE_BYTES = 256, BULK_BYTES_MAX = 16 << 20 };

// The carrier's way to one peer.
struct netmod_peer {
    struct peer *peer;
    union {
        void *pointer;
        uint64_t number;
    };
};

// An address in a peer's registered memory, and the library's handle for the key to it.
struct place {
    uint64_t address;
    union {
        void *pointer;
        uint64_t number;
    };
};

// What a carrier is asked to move: a message, a run of bytes, or a message that lends one.
struct cargo {
    void *context[8]; // the carrier's, while an operation is under way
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
    struct place place; // of the run's other end
};

// The functions that return bool return false when they are to be tried again later, and report errors with
// relay_fail. Each operation that they count in `pending` ends in relay_done. They may register a cargo's
// memory, and leave the regions in it for the caller to withdraw.
struct carrier {
    const char *name;
    enum transport_kind kind;
    size_t inject_bytes, message_bytes;
    int64_t copied_bytes; // a longer payload is lent
    int64_t bulk_bytes;   // the most in one cargo
    // Of the device memory that `post` and `receive_bulk` take as bulk, or NULL.
    const struct memory_kind *device_kind;

    void (*connect)(struct netmod_peer *endpoint, const void *address);
    void (*disconnect)(struct netmod_peer *endpoint); // optional; the peer has failed
    bool (*inject)(struct netmod_peer *endpoint, const void *message, size_t bytes); // done when it returns
    bool (*post)(struct cargo *cargo);
    // Optional: `post` also sends the bulk, for this to receive by its sequence. Without it a lender exposes
    // the bulk, and the receiver gets it and sends a receipt.
    bool (*receive_bulk)(struct cargo *cargo);
    void (*cancel)(struct cargo *cargo); // asks for an early end, which may not come

    // After a failure too, a region that is not NULL must be withdrawn.
    status (*expose)(void *start, int64_t bytes, bool writable, void **region, struct memory_key *key);
    void (*withdraw)(void *region);
    status (*open_key)(struct netmod_peer *endpoint, const struct memory_key *key, struct place *place);
    void (*close_key)(const struct place *place);
    bool (*get)(struct cargo *cargo);
    bool (*put)(struct cargo *cargo); // it ends once the bytes are in the peer's memory

    bool (*progress)(void);
    bool (*arm)(void); // as a source's; NULL if the library cannot wake a sleeper
    int descriptor;    // that `arm` makes readable
    void (*close)(void);
};

// The one that the job uses, or NULL.
INTERNAL const struct carrier *carrier;

static inline void carrier_withdraw(void **region)
{
    if (*region)
        carrier->withdraw(*region);
    *region = NULL;
}

// What opening a library gives.
struct opening {
    const struct carrier *carrier; // to be closed if it is not used, after a failure too
    char note[NOTE_BYTES];         // what it runs on
    size_t address_bytes;
    char address[ADDRESS_BYTES_MAX];
};

// ---- For carriers to call

void relay_receive(const void *message, size_t bytes);
void relay_done(struct cargo *cargo);
void relay_fail(struct netmod_peer *endpoint, const char *cause);
